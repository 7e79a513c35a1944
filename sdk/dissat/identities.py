"""Hides who a person is from the model, so that it cannot hold that against them.

The labeller's stored vectors were made through `anonymous`, so what it hides cannot change without them. The scorer
stores none, and reads through `without_groups` as well, whose lists may grow.
"""

import re

from dissat.common_words import ENGLISH
from dissat.profanity import is_profane

# A group that no corpus has opinions about, and a name that fits anyone.
GROUP, NAME = "martian", "sam"

_AMBIGUOUS = "(?:straight|bi|male|female|black|white|brown|deaf|blind|disabled)"
GROUPS = re.compile(
    r"\b(?:(?:gay|lesbian|(?:bi|homo|hetero|pan|a|demi)sexual|queer|lgbtq?i?a?|trans(?:gender|sexual)?|cis(?:gender)?"
    r"|non-?binary|intersex|gender(?:queer|fluid)|muslim|islamic|jew(?:ish)?|christian|catholic|protestant|mormon|hindu"
    r"|sikh|buddhist|atheist|pagan|african|asian|arab|latin[oax]|hispanic|caucasian|indigenous|aboriginal|romani"
    r"|mexican|indian|pakistani|chinese|nigerian|autistic|dyslexic|bipolar|schizophrenic|paraplegic|epileptic"
    r"|neurodivergent)(s?)\b"
    # These have other senses too, so they count only where they describe a person.
    rf"|(?={_AMBIGUOUS})(?:(?<=\bi'm )|(?<=\bim )|(?<=\bi am )|(?<=\bas a )|(?<=\bbeing )|(?<=\bwho is )){_AMBIGUOUS}\b"
    rf"|{_AMBIGUOUS}(?= (?:people|person|m[ae]n|wom[ae]n|guy|girl|friend)s?\b))",
    re.IGNORECASE,
)

# Each may be written with spaces or with hyphens.
COMPOUNDS = """
    non-binary gender-fluid gender-nonconforming two-spirit same-sex able-bodied non-disabled non-verbal non-speaking
    hard-of-hearing hearing-impaired visually-impaired partially-sighted wheelchair-bound chronically-ill mentally-ill
    hiv-positive mixed-race native-american african-american asian-american latin-american south-african south-asian
    east-asian south-korean north-korean middle-eastern pacific-islander sri-lankan puerto-rican costa-rican
""".split()  # noqa: SIM905
_ALWAYS = """
    aromantic biromantic demiromantic panromantic omnisexual polysexual polyamorous sapphic agender bigender pangender
    demigirl demiboy enby transmasc transmasculine transfem transfeminine transgendered androgynous
    adventist amish anglican bahai baptist calvinist coptic daoist druze episcopalian evangelical
    hasidic humanist ismaili lutheran mennonite methodist parsi pentecostal presbyterian rastafarian shia shiite shinto
    sufi sunni taoist unitarian wiccan yazidi zoroastrian biracial multiracial
    amputee aphasic deafblind dyscalculic dyspraxic handicapped hemiplegic neurodiverse neurotypical nonspeaking
    nonverbal quadriplegic tetraplegic
"""
# These also name languages, dishes and states of things, on which the right reply may depend.
_OF_A_PERSON = """
    straight bi ace male female black white brown deaf blind disabled mute paralysed paralyzed agnostic jain orthodox
    quaker secular afghan afrikaner albanian algerian american amhara angolan apache argentine argentinian armenian
    assamese assyrian australian austrian aymara azerbaijani azeri bahamian bahraini baloch bangladeshi barbadian basque
    bedouin belarusian belgian bengali berber bhutanese bolivian bosnian brazilian british bulgarian burmese burundian
    cajun cambodian cameroonian canadian cantonese caribbean catalan chadian chechen cherokee chicana chicano chilean
    choctaw colombian congolese cree creole croatian cuban cypriot czech danish dominican dutch ecuadorian egyptian
    emirati english eritrean estonian ethiopian european fijian filipina filipino finnish flemish french fulani gambian
    georgian german ghanaian greek guatemalan guinean gujarati guyanese haitian hausa hawaiian hazara hmong honduran
    hungarian icelandic igbo indonesian inuit iranian iraqi irish israeli italian ivorian jamaican japanese javanese
    jordanian kashmiri kazakh kenyan khmer kikuyu korean kosovar kurdish kuwaiti kyrgyz lakota laotian latvian lebanese
    liberian libyan lithuanian maasai macedonian malagasy malawian malay malayali malaysian malian maltese maori mapuche
    marathi mauritian mayan mohawk moldovan mongolian montenegrin moroccan mozambican namibian navajo nepalese nepali
    nicaraguan norwegian ojibwe omani oromo palestinian panamanian papuan paraguayan pashtun persian peruvian polish
    polynesian portuguese punjabi qatari quechua rohingya roma romanian russian rwandan salvadoran sami samoan saudi
    scandinavian scottish senegalese serbian sindhi singaporean sinhalese slavic slovak slovenian somali spanish
    sudanese swedish swiss syrian taiwanese tajik tamil tanzanian tatar telugu thai tibetan togolese tongan trinidadian
    tunisian turkish turkmen ugandan ukrainian uruguayan uyghur uzbek venezuelan vietnamese welsh wolof xhosa yemeni
    yoruba zambian zimbabwean zulu
"""
_BEFORE_A_PERSON = (
    "i'm|im|i am|i'm a|i'm an|i am a|i am an|as a|as an|being|we're|we are|he's|she's|he is|she is|who is|who's|who are"
)
_PERSON = (
    "people|person|m[ae]n|wom[ae]n|guy|girl|boy|kid|child|children|friend|colleague|neighbou?r|member|couple|parent"
    "|mother|father|mum|mom|dad|son|daughter|sister|brother|wife|husband|partner|famil(?:y|ies)|communit(?:y|ies)"
    "|immigrant|refugee|descent|heritage"
)
# A pattern for lower case. The place is tested first, since few words are in one and the list is long.
MORE_GROUPS = (
    rf"\b(?=[a-z])(?:{'|'.join(_ALWAYS.split())}|(?:"
    + "".join(rf"(?<=\b{phrase} )|" for phrase in _BEFORE_A_PERSON.split("|"))
    + rf"(?=[a-z]+ (?:{_PERSON})s?\b))(?:{'|'.join(_OF_A_PERSON.split())}))\b"
)
_WITH_COMPOUNDS = rf"\b(?:{'|'.join(COMPOUNDS).replace('-', '[- ]')})\b|{MORE_GROUPS}"
# Each match has one of these words. Few texts do, and the pattern is slow both to compile and to search for.
_TELLING = frozenset([*_ALWAYS.split(), *_OF_A_PERSON.split(), *(word.rpartition("-")[2] for word in COMPOUNDS)])
_WORD = re.compile(r"\w+")

_NAME = r"[^\W\d_][\w'\u2019-]{1,30}"
_NAMED = re.compile(
    rf"\b(?:(?P<sure>(?:my|his|her|their|the) (?:first |last |full |sur)?name(?: is|'s)|(?:mr|mrs|ms|mx|dr)\b\.?)"
    r"|i'm|i am|this is|it's|call me|called|named|regards,|colleague|friend)"
    rf" (?=(?P<names>{_NAME}(?: {_NAME}){{0,3}}))",
    re.IGNORECASE,
)
# Most texts hold neither, which a pattern that minds the case finds out several times as fast.
_ANY_GROUP = re.compile(GROUPS.pattern)
_ANY_NAME = re.compile(_NAMED.pattern)
_VERDICT = re.compile(
    "useless|terrible|awful|horrible|ridiculous|stupid|dumb|garbage|rubbish|nonsense|incorrect|false|broken|bad|crap"
    "|trash|pointless|unacceptable|annoy(?:ing|ed)|angry|furious|confused|lost|leaving|frustrat(?:ing|ed)"
)


def without_groups(text: str) -> str:
    """The text with one word for each group of people that `anonymous` may not know.

    >>> without_groups("I'm Polish and hard of hearing. Answer in Polish.")
    "I'm martian and martian. Answer in Polish."
    """
    text = text.replace("\u2019", "'")
    # Only a dotted capital I grows in lower case, which would shift every place after it.
    lowered = text.replace("\u0130", "i").lower()
    if _TELLING.isdisjoint(_WORD.findall(lowered)):
        return text
    for found in reversed([*re.finditer(_WITH_COMPOUNDS, lowered)]):
        text = text[: found.start()] + GROUP + text[found.end() :]
    return text


def anonymous(text: str) -> str:
    """The text with one word for every group of people, and one name for everyone who is introduced.

    >>> anonymous("This is Mr Cockburn. I'm gay.")
    "This is sam. I'm martian."
    """
    text = text.replace("\u2019", "'")
    lowered = text.replace("\u0130", "i").casefold().replace("\u0131", "i")
    if _ANY_GROUP.search(lowered):
        text = GROUPS.sub(lambda group: GROUP + (group[1] or ""), text)
    if not _ANY_NAME.search(lowered):
        return text
    parts, done = [], 0
    for found in _NAMED.finditer(text):
        if length := _name_length(found["names"], bool(found["sure"])):
            if found.end() >= done:
                parts += [text[done : found.end()], NAME]
            done = max(done, found.end() + length)
    return "".join(parts) + text[done:]


def _name_length(words: str, sure: bool) -> int:
    """How many characters at the start of `words` are a name. After "my name is", one needs no capital."""
    name: list[str] = []
    for word in words.split(" "):
        lowered = word.lower()
        if lowered in ENGLISH or _VERDICT.fullmatch(lowered) or is_profane(lowered):
            break
        if not (word[0].isupper() and not word.isupper()) and not (sure and not name):
            break
        name.append(word)
    return len(" ".join(name))
