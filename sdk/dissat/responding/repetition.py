"""Whether a reply goes round in circles, or says again what the bot has said."""

import re
import zlib
from collections.abc import Sequence
from difflib import SequenceMatcher

from dissat.conversation import Conversation, Turn
from dissat.labelling.label_set import key_of
from dissat.normalising import clipped, normalise

_Trigram = tuple[str, str, str]

_WORD = re.compile(r"\w+(?:'\w+)?")
_CODE = re.compile(r"```.*?(?:```|\Z)|^[ \t]*\|[^\n]*", re.DOTALL | re.MULTILINE)
# Words, and the marks that lay a text out. A sentence's own marks are not among them.
_PIECE = re.compile(r"\w+(?:['\u2019]\w+)?|[^\w\s.,!?]|\n(?=\S)")
_FILLER = re.compile(
    r"^(?:(?:(?:i'm )?sorry|well|so|oh|ok|okay|again|and|but|sure|(?:as|like) i (?:said|mentioned))\b[ ,.!:]*)*", re.I
)
_REACH = 1000
_RECENT_BOT_TURNS = 5
_FURTHEST_BACK = 200
# "Done" and "You are welcome" may well be said again, and so may a short answer to the same command.
_SET_PHRASE, _ACKNOWLEDGEMENT = 3, 10
# In a shorter reply, one other word makes another remark.
_NEAR_COPY_PIECES, _NEAR_COPY = 8, 0.85
# A loop has at least this many trigrams, and under this share of them are distinct.
_LOOP_TRIGRAMS, _LOOP_SHARE = 7, 0.45
# The paper allows no used trigram. Past this many in a reply, one in four may be a used one.
_SHORT_REPLY = 8
_TO_HEAR_AGAIN = re.compile(
    r"\b(?:(?:say|read|tell me|give me|show me|send|go over|go through) (?:\w+ ){0,4}(?:again|one more time|once more)"
    r"|repeat (?:that|it|this|the|your|what|those|them|please)|(?:you|please) repeat|come again|remind me (?:what|of)"
    r"|what did you (?:just )?say|what (?:was|were|is|are) (?:\w+ ){0,4}again|(?:didn'?t|did not) (?:quite )?"
    r"(?:hear|catch) (?:that|you|it|the|what))\b"
    r"|^(?:sorry,? )?(?:repeat|again|pardon(?: me)?|what|what was that|sorry\?|one more time)(?:,? please)?\W{0,3}$"
)
_NOT_AGAIN = re.compile(
    r"\b(?:don'?t|do not|never|stop|quit|why (?:do|did|must|would) you|if you|you (?:always|keep|just))"
    r" (?:\w+ )?(?:say|tell|repeat|read)|^you repeat\b"
)
_TO_CHANGE = re.compile(
    r"^no\b|\b(?:fix|correct|chang|replac|remov|delet|add|drop|swap|rewrit|rephras|reword|edit|updat|mak|mean|use|put"
    r"|shorte|longe|capital|upper|lower|punctuat|comma|sort|revers|spell|check|try)\w{0,6}\b"
    r"|\b(?:wrong|incorrect|mistake|typo|grammar|instead|should|not|without|more|less|sure|actually)\b|n't\b"
)
_FAILURE = re.compile(r"\b(?:sorry|understand|catch|can't|cannot|unable|don't know|try again)\b")


def asks_to_hear_again(turns: Sequence[Turn]) -> bool:
    latest = _latest(turns)
    return bool(_TO_HEAR_AGAIN.search(latest)) and not _NOT_AGAIN.search(latest)


def _latest(turns: Sequence[Turn]) -> str:
    return key_of(turns[-1].text) if turns and turns[-1].role == "user" else ""


def _trigrams(text: str) -> list[_Trigram]:
    words = _WORD.findall(normalise(text))
    return list(zip(words, words[1:], words[2:], strict=False))


def loops(text: str) -> bool:
    """Code and tables may repeat themselves."""
    trigrams = _trigrams(_CODE.sub("", text))
    return len(trigrams) >= _LOOP_TRIGRAMS and len(set(trigrams)) < _LOOP_SHARE * len(trigrams)


class UsedTrigrams:
    """See & Manning's rule, for small talk. In a long conversation, an older turn counts only for a near copy."""

    def __init__(self, conversation: Conversation) -> None:
        turns = () if asks_to_hear_again(conversation.turns) else conversation.turns
        self._said = [set(_trigrams(turn.text)) for turn in turns if turn.role == "bot"]

    def __contains__(self, text: str) -> bool:
        own = set(_trigrams(text))
        used = own & set().union(*self._said[-_RECENT_BOT_TURNS:])
        allowed = max(0, len(own) - _SHORT_REPLY) // 4
        return len(used) > allowed or any(2 * len(own & turn) > len(own) for turn in self._said)


class Copies:
    """Replies that add nothing to an earlier one. Another layout, value or wording that was asked for is something."""

    def __init__(self, conversation: Conversation) -> None:
        turns = conversation.turns[-_FURTHEST_BACK:]
        self._latest = _latest(turns)
        self._wants_change = bool(_TO_CHANGE.search(self._latest))
        results = [use.result or "" for use in conversation.tools if use.after >= len(conversation.turns)]
        self._has_acted = bool(results)
        self._news = set(_WORD.findall(" ".join([self._latest, *results]).lower()))
        # Each of the bot's turns, after the turn that it answered.
        self._said = [
            (turns[i - 1].text if i else "", _pieces(turn.text))
            for i, turn in enumerate(() if asks_to_hear_again(turns) else turns)
            if turn.role == "bot"
        ]

    def __contains__(self, text: str) -> bool:
        own = _pieces(text)
        if len(own) <= _SET_PHRASE:
            return False
        acknowledges = len(own) <= _ACKNOWLEDGEMENT and "?" not in text and not _FAILURE.search(normalise(text))
        return any(
            self._copies(own, said) and not (acknowledges and (self._has_acted or key_of(asked) == self._latest))
            for asked, said in self._said
        )

    def _copies(self, own: list[str], said: list[str]) -> bool:
        if self._wants_change:
            return own == said
        own, said = [piece.lower() for piece in own], [piece.lower() for piece in said]
        if len(own) < _NEAR_COPY_PIECES:
            return own == said
        matcher = SequenceMatcher(None, own, said)
        if matcher.quick_ratio() < _NEAR_COPY or matcher.ratio() < _NEAR_COPY:
            return False
        changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
        added = [piece for _, start, end, _, _ in changes for piece in own[start:end]]
        removed = [piece for _, _, _, start, end in changes for piece in said[start:end]]
        is_laid_out_anew = not all(piece[0].isalpha() for piece in added + removed)
        return not is_laid_out_anew and self._news.isdisjoint(added)


def _pieces(text: str) -> list[str]:
    text = _FILLER.sub("", text.strip())
    # With the filler gone, the first word may have lost its capital.
    pieces = _PIECE.findall(clipped(text[:1].lower() + text[1:], _REACH))
    # A number stands for what was clipped.
    return [*pieces, str(zlib.crc32(text.encode(errors="replace")))] if len(text) > 2 * _REACH else pieces
