"""Whether a text is English, from its commonest words and its letters. It needs no model, and takes microseconds."""

import re

from dissat.common_words import ENGLISH, FOREIGN

_REACH = 400
_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`|\S*(?:[_=\\<>{}@#]|\w[./(\[]\w)\S*", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
# It is compiled at its first use, as that takes milliseconds.
_OTHER_SCRIPT = r"[\u0370-\u1cff\u1f00-\u1fff\u2e80-\ud7ff\ufb1d-\ufdff\ufe70-\ufefc]"
# Spellings that are common in another language, and rare in English.
_FOREIGN_SPELLING = re.compile(
    r"^(?:[cdjlmnst]|qu|dell|all|nell)['\u2019][aeiouhy\xe0-\xff]|^(?:meng|meny|memb[au]|prz|szcz|zw|kj|hv|nj|mw)|"
    r"ij[dfgklnstv]|tsch|schl|schw|[^aeiou]kt|tje|[^aeiou]aa[^h]|uu[^m]|[cr]z[aeiouy]|sz[aeiouyt]|"
    r"(?:cion|ciones|zion[ei]|mente|[ai]ndo|[ai]d[ao]s?|amos|emos|agem|eir[ao]|ett[oi]|issim[ao]|iamo|[aiu]t[oi]|ez|eux"
    r"|aux|ungen|[^lsry]ung|keit|heit|lich|isch|[^t]chen|iert|cht|ieren|[^ac]kan|nya|lah|yor|yorum|iniz|l[ae]ri|m[ae]k"
    r"|[^aeo]ego|ych|ami|ssa|inen|[^e]ais"
    r"|[^z]asi|[bdghklpt]an?gan|[^aeiou]eren|[^aeiou]elen|[nr]gen|ade[rt]|[aeiou]j|[^aeiou]j[aeo]|ov[aoy]|ow[aey])$"
)


def readable(text: str) -> bool:
    """Whether models that know only English can read `text`.

    Code, names, numbers and lists of nouns are readable: it takes signs of another language to say no.

    >>> readable("Tu ne comprends rien du tout"), readable("Parka, boots, hat, gloves")
    (False, True)
    """
    text = text[:_REACH]
    if text.isascii():
        opening = text[:100].lower().split()
        if 3 * len(ENGLISH.intersection(opening)) >= len(opening):
            return True
    words = _WORD.findall(_CODE.sub(" ", text))
    lowered = [word.lower().replace("\u2019", "'") for word in words]
    english = sum(word in ENGLISH for word in lowered)
    if not text.isascii() and (letters := len(re.findall(_OTHER_SCRIPT, text))) > 1:
        latin = sum(len(word) for word in words if word.isascii())
        if 2 * letters > latin and letters > 5 * english and english < 3:
            return False
    is_list = 3 * (text.count(",") + text.count("\n")) > len(words) + 2
    # A word counts once, as a variable's name may come many times. Only the first has a reason for its capital.
    distinct = set(lowered) if text.isupper() else {*lowered[:1], *words[1:]}
    foreign = sum(_foreignness(word, is_list) for word in distinct)
    # An English sentence seldom lacks all of the commonest words, though a list does.
    enough = 1.5 if english or is_list or len(words) < 5 else 1
    return foreign < max(enough, 0.12 * len(words)) or foreign <= 1.5 * english


def _foreignness(word: str, in_a_list: bool) -> float:
    """English has names from everywhere, and its lists have foreign nouns, so those count for little."""
    lowered = word.lower()
    if lowered in ENGLISH or word.isupper():
        return 0
    if lowered in FOREIGN:
        return 1 if word == lowered else 0.3
    if len(word) == 1 and word > "\u024f":  # A symbol in a formula.
        return 0
    if word.replace("\u2019", "").isascii() and not _FOREIGN_SPELLING.search(lowered):
        return 0
    return 0.8 if word == lowered and not in_a_list else 0.25
