"""Takes out the marks that OpenAI's models put in a reply, which a client shows as links or not at all."""

import re

# A citation or a named thing stands between characters for private use: U+E200, its kind, U+E202, its
# fields, U+E201. Older models write the brackets 【】.
_ENTITY = re.compile(r'\ue200(?:entity\ue202\["[^"]*", ?"((?:[^"\\]|\\.)*)"|url\ue202([^\ue202\ue201]*))')
_MARKER = re.compile(
    " ?\ue200[^\ue200\ue201]*\ue201| ?【[^【】†]{0,40}†[^【】]*】|[\ue203\ue204\ue206]"
    r"| ?:{1,2}contentReference\[oaicite:\d+\]\{index=\d+\}"
)


def without_citations(text: str) -> str:
    # A search for plain strings is far quicker than the pattern's, and every reply of a history comes here.
    may_cite = "oaicite" in text or (not text.isascii() and any(sign in text for sign in "\ue200\ue203\ue204\ue206†"))
    return _MARKER.sub(_shown, text) if may_cite else text


def _shown(marker: re.Match[str]) -> str:
    named = _ENTITY.search(marker[0])
    return marker[0][: named.start()] + (named[1] or named[2] or "").replace('\\"', '"') if named else ""
