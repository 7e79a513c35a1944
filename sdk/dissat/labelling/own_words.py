"""What a user says in a turn, apart from what they paste or quote."""

import re
import sys
from itertools import groupby

from dissat.engine.cache import ENTRY_BYTES, Cache
from dissat.normalising import clipped
from dissat.speech import spoken

# What stands in the place of each.
CODE, ERROR, QUOTE, FILE = "[code]", "[error]", '"..."', "[file]"

# Of a longer turn, this many characters are read at each end.
REACH = 4000
_FENCED = re.compile(r"```.*?(?:```|\Z)|'''.*?'''|(?<=[:=])\s*\"\"\".*?\"\"\"", re.DOTALL)
_ERROR = re.compile(
    r"\b\w{2,40}(?:Error|Exception|Warning)(?::| at | in )|\bTraceback \(most|\bFile \"[^\"\n]{1,200}\", line \d"
    r"|^\s{0,12}at [\w.$<>]{1,120} ?[(:/]|\b(?:ERR!|FAILED\b|FATAL\b|ERROR\b[:\] ]|Uncaught |Segmentation fault)"
    r"|(?:^|: )(?i:error|fatal|panic)(?:\[\w{1,8}\]| [A-Z]{1,4}\d{1,6})?: |: (?:command not found|No such file or)"
)
_CODE_LINE = re.compile(
    r"\s*(?:(?:def|class|elif|else|try|except|for|while|if|with)\b(?=.*:\s*$).*?[^a-z ].|(?:else|try):"
    r"|from [\w.]+ import "
    r"|import [\w.]+(?: as \w+)?\s*$|[\w.\[\]'\"]{1,40}(?:, \w+){0,3} ?[-+*]?= ?\S.*(?<![.?!])$|[\w.]+\(.*\)\s*$"
    r"|<[/!]?[a-zA-Z]|[{}\])]|\$ |#include|//|\^+\s*$)"
    r"|\s{2,}(?:return|pass|break|continue|raise|if|for|while|#)|.*[;{}]\s*$"
)
_SIGN_OF_CODE = re.compile(r"\w[(\[_]\S|\(\)|[={}<>]|\w\.\w+\(")
_THREE_WORDS = re.compile(r"(?:^|(?<=\s))(?:[A-Za-z']{1,20}[,.:!?]? ){3}")
_TWO_LAST_WORDS = re.compile(r"(?:^| )[A-Za-z']{2,20},? [A-Za-z']{2,20}[.!?]{0,3}$")
_NO_SPEECH = re.compile(r"[\d=(\[_]|:$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_QUOTED = re.compile(
    r"[\"\u201c][^\"\u201c\u201d\s]{1,40} [^\"\u201c\u201d]{1,600}[\"\u201d]|\u00ab[^\u00bb]{1,600}\u00bb"
    r"|(?<!\w)['\u2018]\w{1,40} (?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w)){1,200}['\u2019](?!\w)"
)
_INLINE_CODE = re.compile(r"`[^`\n]{1,200}`")
_LINK = re.compile(r"https?://[^\s)]+")
_ATTACHMENT = re.compile(r"(?i)<?\b(?:media|image|video|audio|sticker|gif|document) omitted>?|<attached: [^>]{1,99}>")
_SHORTCODE = re.compile(r":([a-z_+\-\d]{2,32}):")
_EMOJI = {
    "🙄": "roll_eyes face_with_rolling_eyes rolling_eyes", "👎": "-1 thumbsdown thumbs_down", "😒": "unamused",
    "👍": "+1 thumbsup thumbs_up", "😡": "rage pout", "😠": "angry", "🤬": "cursing_face face_with_symbols_on_mouth",
    "🤦": "facepalm face_palm man_facepalming woman_facepalming person_facepalming", "😑": "expressionless",
    "😕": "confused", "😞": "disappointed", "😤": "triumph", "🖕": "middle_finger fu", "😩": "weary",
    "😫": "tired_face", "💩": "poop hankey", "🤡": "clown_face clown", "🤔": "thinking thinking_face", "❌": "x",
    "🙂": "slightly_smiling_face", "😄": "smile", "😊": "blush", "😂": "joy", "🎉": "tada", "🙏": "pray",
    "❤": "heart", "👌": "ok_hand", "✅": "white_check_mark", "🔥": "fire", "😘": "kissing_heart", "👋": "wave",
}  # fmt: skip
_BY_SHORTCODE = {name: emoji for emoji, names in _EMOJI.items() for name in names.split()}
# A turn is read several times: as itself, and as the context of the next. This holds a batch of a log.
_recent: Cache[str] = Cache(1_500_000)


def own_words(text: str) -> str:
    """The turn, with a mark in the place of code, an error message, a quotation or an attachment.

    >>> own_words("> That is not what I asked.\\nPerfect, **thanks**! :tada:")
    '"..."\\nPerfect, thanks! 🎉'
    """
    if (said := _recent.get(text)) is None:
        _recent.put(text, said := _own_words(text), sys.getsizeof(text) + sys.getsizeof(said) + ENTRY_BYTES)
    return said


def _own_words(text: str) -> str:
    text = _FENCED.sub(lambda block: f"\n{_mark(block.group())}\n", clipped(text.strip(), REACH))
    lines = [_said(line) for line in text.splitlines() if line.strip()]
    for i in range(1, len(lines)):
        # Within code, or trailing it, a line with signs and no sentence is more of it.
        within = lines[i - 1] in (CODE, ERROR) and lines[i] not in (ERROR, QUOTE)
        if within and not _THREE_WORDS.search(f"{lines[i]} ") and _NO_SPEECH.search(lines[i]):
            lines[i] = CODE
    kept: list[str] = []
    for pasted, run in groupby(lines, lambda line: line in (CODE, ERROR)):
        distinct = [line for line, _ in groupby(run)]
        kept += [ERROR if ERROR in distinct else CODE] if pasted else distinct
    said = "\n".join(kept)
    unquoted = _QUOTED.sub(QUOTE, said)
    # Some logs put quotes round the whole turn.
    return said if unquoted == QUOTE else unquoted


def _mark(pasted: str) -> str:
    return ERROR if _ERROR.search(pasted) else CODE


def _said(line: str) -> str:
    if line.lstrip().startswith(">") and not line.lstrip().startswith((">:", ">_", ">.")):
        return CODE if line.lstrip().startswith(">>>") else QUOTE
    line = _LINK.sub("[link]", _ATTACHMENT.sub(FILE, line))
    line = _INLINE_CODE.sub(lambda span: _mark(span.group()), line)
    if error := _ERROR.search(line):
        before, after = line[: error.start()], _SENTENCE_END.split(line[error.end() :], 1)[1:]
        return " ".join([*([] if _SIGN_OF_CODE.search(before) else before.split()), ERROR, *after])
    if _CODE_LINE.match(line) or len(_SIGN_OF_CODE.findall(line)) > 3:
        return _without_code(line)
    line = _SHORTCODE.sub(lambda code: _BY_SHORTCODE.get(code[1], code[0]), line)
    return spoken(line).strip()


def _without_code(line: str) -> str:
    """Chat boxes often put pasted code on one line with the user's words, which then stand at its ends."""
    words = line.split()
    signs = [i for i, word in enumerate(words) if _SIGN_OF_CODE.search(word)]
    if not signs or line[0].isspace():
        return line.strip() if _THREE_WORDS.match(line) else CODE
    before, after = " ".join(words[: signs[0]]), " ".join(words[signs[-1] + 1 :])
    opening = [before] if _THREE_WORDS.search(f"{before} ") else []
    ending = [after] if _THREE_WORDS.search(f"{after} ") or _TWO_LAST_WORDS.search(after) else []
    return " ".join([*opening, CODE, *ending])
