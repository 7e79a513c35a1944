"""The words of a text that tell it from others."""

import re

from dissat.normalising import clipped, normalise

_WORD = re.compile(r"[^\W\d_]+(?:'\w+)?")
# Two wordings of one line may differ in these.
SMALL = frozenset(
    """a an the i i'm i'll i've me my we our us you your it its is are am was be do does did can could would will may
    to of for with in on at by and or so that this please just kindly now ok okay oh well sure thanks thank sorry hi
    hello there""".split()  # noqa: SIM905
)
# Nor do these say what a request is about.
_GENERAL = SMALL.union(
    """about above actually after again all already also alright always another any anything appreciate around as ask
    assist assistance available back because been before being below best better between both but cannot come don down
    each else etc even ever every few find first following from get give go going good got great had has have having he
    help her here hey him his hope hoping how however if instead into know last less let like look looking lot made
    make many maybe might more most much must need needed needs new next no not nothing off once one only other out
    over own per possible provide quite rather really right said same say see she should since some something still
    such take tell than their them then these they thing things think those three through time too try trying two
    under until up upcoming upon use used using very via want wanted wants way were what when where whether which while
    who why wish within without wondering yeah yes yet yours today recent recently based given show current currently
    able bit""".split()  # noqa: SIM905
)
_MASK = re.compile(r"\[(?:card|email|key|password|phone)\]")
_REACH = 200


def words_of(text: str) -> list[str]:
    """Of a long text, those near its ends."""
    return _WORD.findall(normalise(clipped(text, _REACH)))


def telling_words(text: str) -> dict[str, str]:
    """By stem, each as it is first written.

    >>> telling_words("Could you cancel my flights? I cancelled one.")
    {'cancel': 'cancel', 'flight': 'flights'}
    """
    found: dict[str, str] = {}
    for word in words_of(_MASK.sub("", text)):
        if len(word) > 2 and "'" not in word and word not in _GENERAL:
            found.setdefault(_stem(word), word)
    return found


def _stem(word: str) -> str:
    """Rough, as it only has to bring "change", "changes" and "changing" together."""
    stem = re.sub(r"(?<=\w{3})(?:ing|ed|(?<!s)s)$", "", word)
    return re.sub(r"(?<=\w{3})[ei]$|(?<=\w{2}(\w))\1$|(?<=\w{3})ie$|(?<=\w{3})y$", "", stem)
