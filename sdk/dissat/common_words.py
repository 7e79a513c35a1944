"""The commonest words of English and of other languages in Latin letters. Those that both use are in neither set."""
# ruff: noqa: RUF001

_ENGLISH = """
    the and of you your you're yours that that's this these those with without what what's which who whose why how
    when where there there's their they they're them it it's its are were been being be have has had having does
    doesn't did didn't don't doing done can't cannot could couldn't would wouldn't should shouldn't won't isn't
    aren't wasn't haven't i'm i've i'll i'd we're we'll let's he's she she's his him our my not but from about into
    out up down off than then if or because while after before again still just only very really too some any more
    most much many other another each every both same such own here now today tomorrow yesterday please thanks thank
    sorry yes yeah hello help need wants know think thought like make made give get got go going tell told say said
    says ask asked see look show find use used using try tried work works working write read play call send set turn
    change add keep take put mean means meant good great right wrong better best new old first last next one two
    three four five time day week year people thing things something anything nothing everything way name number
    question answer word words song music order book translate explain between through during against never always
    maybe well sure little few might must shall went came gave open start can
"""
_FOREIGN = {
    "Spanish": """
    el la los las un una unos unas del al que qué de en es eres está estás estoy esta este esto estos eso ese esa
    por para pero como cómo cuando cuándo donde dónde cuál cuánto quién porque más muy mi mis tu tus su sus te se lo
    le les nos ya sí si también nada nunca siempre todo todos otra otro vez bien mal hola gracias quiero necesito
    puedo puede puedes pueden tengo tiene tienes hacer hace haces dime dame dije decir sigue funciona entiendo
    entiendes ayuda hablar respuesta pregunta ahora hoy aquí hasta desde entre sobre ser fue sido cuenta pedido
    alguien algo mismo escribe sirve debe ningún usted
    """,
    "French": """
    une des du au aux et est sont suis êtes été être je il elle nous vous ils ne pas rien jamais toujours qui quoi
    quel quelle quels où quand pourquoi combien dans avec sans sur chez mais ou donc ce cet cette ces ça cela mon
    mes ta tes sa ses votre vos notre moi toi lui très trop tout tous toute oui merci bonjour veux voudrais peux
    peut pouvez fait faire faut avez avoir ai dit comprends marche fonctionne parler besoin aussi déjà depuis comme
    réponse faux même autre commande compte doit
    """,
    "German": """
    der das den dem ein eine einen einem einer und oder aber ist sind bist sein wird werden wurde ich sie wir ihr
    mich mir dich dir sich uns ihnen mein meine meinen meiner dein deine nicht nichts kein keine keinen nein ja doch
    noch schon immer wieder auch nur sehr mit von zu zum zur für auf aus bei nach über im vom wie wo wer warum wann
    welche wenn dass weil kann kannst können habe hast haben bitte danke möchte muss soll gibt geht mach machen
    gesagt falsch funktioniert verstehe verstehst jetzt heute hier diese dieser dieses etwas alles mehr antwort
    frage
    """,
    "Portuguese": """
    uma da na nas ao pelo pela em não nao sim eu você voce vc ele ela isso isto esse essa meu minha seu sua é são
    foi estou tem tenho ter quero preciso posso pode fazer faz falar disse muito mas já ainda também quando onde
    qual quem obrigado obrigada olá errado errada entendi entendeu ajuda agora hoje aqui tudo sem resposta pra coisa
    outra
    """,
    "Italian": """
    gli uno di della dello delle dei degli nel nella alla dal sul che chi cosa perché quale quanto è sono sei siamo
    ho hai hanno ti ci vi mio mia tuo tua questo questa quello quella non niente nulla mai sempre ancora anche più
    molto tutto tutti grazie prego voglio vorrei puoi può fatto detto capisco capito capisci funziona sbagliato
    aiuto parlare adesso oggi risposta essere stato deve nuovo altro ogni
    """,
    "Dutch": """
    het een ik jij jou jouw hij zij wij ze mij mijn uw niet niets niks geen nee wel ook nog maar dat deze wat waar
    hoe waarom wanneer welke zijn bent wordt worden heb hebt heeft hebben kan kun kunt kunnen wil moet zou voor naar
    aan bij uit op om dan als meer veel heel goed fout graag bedankt alsjeblieft werkt klopt begrijp begrijpt
    antwoord vraag iets weer steeds nu van
    """,
    "Swedish, Danish and Norwegian": """
    jag jeg det ett och og att är inte ikke ej på för til av af har vill vil ska skal vad hvad hva hur hvordan hvor
    varför hvorfor när mig meg dig deg din ditt mitt som detta dette här inget ingen igen tack tak takk hej nej fel
    feil forkert fungerar virker hjälp hjelp eller från fra också noget något noe
    """,
    "Polish, Czech and Croatian": """
    nie się jest są jestem że czy jak gdzie kiedy dlaczego ale dla od po za tego tym mnie moje mój moja może możesz
    mogę chcę proszę dziękuję działa nic już jeszcze bardzo tylko mam masz został być jsem jsi není jsou kde proč
    prosím děkuji chci nebo jako ještě nije što kako zašto hvala molim nisam ovo koji mogu
    """,
    "Turkish": """
    bir bu şu ve ile için icin ama veya değil degil yok sen benim bana beni sana senin nasıl neden nerede hangi kaç
    mı mü çok cok daha hiç hala evet hayır lütfen teşekkürler merhaba istiyorum yanlış cevap olarak gibi kadar sonra
    misin zaman
    """,
    "Indonesian and Malay": """
    yang ini itu tidak bukan belum sudah saya aku kamu anda kami kita dia apa siapa bagaimana kenapa mengapa berapa
    kapan mana dengan untuk dari ke pada dalam adalah ada akan bisa dapat mau ingin tolong terima kasih salah masih
    lagi juga atau tapi saja sangat harus jawaban nggak gak sekarang hari
    """,
    "Romanian": """
    și şi în sunt ești cu pentru dar sau să că unde când vreau poți mulțumesc rog mea acest această asta foarte
    nimic fost trebuie
    """,
    "Finnish and Hungarian": """
    ei ole olen olet että mutta tämä mitä mikä miten miksi missä minä sinä minun minulle voi voitko haluan kiitos
    vielä jos tai nyt egy nem hogy ezt vagy csak még már miért hogyan kérem nincs
    """,
    "Vietnamese, Tagalog and Swahili": """
    tôi bạn không là của và có được này cho một khong ang ng mga ako ko ka ikaw siya ito naman wala ano bakit paano
    salamat gusto yung kwa ni wa mimi wewe hii nini hapana asante tafadhali nataka kwamba katika
    """,
}

ENGLISH = frozenset(_ENGLISH.split())
FOREIGN = frozenset(word for words in _FOREIGN.values() for word in words.split())
