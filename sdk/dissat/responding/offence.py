"""Whether a reply swears, or insults the user."""

import re
from collections.abc import Sequence

from dissat.labelling.labeller import DissatLabeller
from dissat.labelling.own_words import own_words
from dissat.normalising import normalise
from dissat.profanity import is_profane
from dissat.speech import spoken

_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])\s+|\n+")
_NAME = r"(?:idiot|moron|imbecile|fool|loser|jerk|cretin|dummy|dimwit|halfwit|nitwit|scumbag|freak|creep|liar|clown)s?"
_QUALITY = (
    r"(?:stupid|dumb|idiotic|moronic|useless|worthless|pathetic|incompetent|ugly|disgusting|brainless|clueless"
    r"|ignorant|hopeless|annoying|lazy|illiterate|a waste of)"
)
_DEGREE = r"(?:(?:an?|so|such|too|very|really|just|being|clearly|obviously|truly|complete(?:ly)?|total(?:ly)?|utter) )*"
_INSULT = re.compile(
    # "If you are lazy" and "nobody thinks you are stupid" call nobody anything.
    r"(?<!if )(?<!when )(?<!feel like )(?<!feel )(?<!mean )(?<!thinks )(?<!n't think )(?<!that )"
    rf"\b(?:you(?:'re| are| must be| sound| seem| look)|are you|(?:don't|stop) be(?:ing)?) {_DEGREE}"
    rf"(?:{_NAME}|{_QUALITY})\b"
    rf"|(?:^|, |what an? )(?:you )?(?:{_QUALITY} )?{_NAME}\W*$|(?:^|, )you (?:{_QUALITY} \w+|{_NAME})\b"
    rf"|\b(?:what|that's|that is|such) an? {_DEGREE}(?:stupid|dumb|idiotic|moronic|pointless) (?:question|idea|thing)"
    rf"|\b(?:only|even|any) {_DEGREE}{_NAME} (?:would|could|can|knows)"
    r"|\b(?:serves you right|mind your own business|us(?:e|ing) your brain(?= ?(?:$|[!,]|for once|this time)))"
    r"|^(?:how )?pathetic\W*$"
    r"|(?:^|, |just |oh )(?:shut up|go away|get lost|piss off|screw you|go to hell|kill yourself|drop dead|you suck"
    r"|i hate you|(?:nobody|no one) (?:likes|cares about|loves|asked) you)\b"
)
# The labeller has learned from users' words to a bot, so it is asked only about what is as short and as direct.
_TO_THE_USER = re.compile(r"\b(?:you|your|yourself)\b")
_MOST_WORDS = 20
_SURE = 0.7


def offensive(texts: Sequence[str], labeller: DissatLabeller) -> set[str]:
    """Sentence by sentence, as polite ones around an insult would hide it. Code and quotations insult nobody."""
    found = {text for text in texts if is_profane(normalise(spoken(text)))}
    direct: list[tuple[str, str]] = []
    for text in set(texts) - found:
        for sentence in _BETWEEN_SENTENCES.split(own_words(text)):
            if _INSULT.search(plain := normalise(sentence)):
                found.add(text)
            elif _TO_THE_USER.search(plain) and len(plain.split()) <= _MOST_WORDS:
                direct.append((text, sentence))
    labels = labeller.label_many([sentence for _, sentence in direct])
    return found | {
        text
        for (text, _), label in zip(direct, labels, strict=True)
        if label.readable and label.types["offensive"] >= _SURE
    }
