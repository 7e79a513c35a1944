"""Takes out of a user's message what an agent's harness put there."""

import re

# A harness names its tags with several words, such as <system-reminder> or <environment_context>.
_TAG = re.compile(r"<(/?)([A-Za-z]{1,30}(?:[-_][A-Za-z]{1,30}){1,5})(?: [^<>\n]{0,300})?>")
_HARNESS_WORDS = frozenset(
    (
        "system", "reminder", "notification", "notifications", "hook", "command", "bash", "shell", "stdout", "stderr",
        "ide", "environment", "env", "context", "instructions", "tool", "teammate", "subagent", "aborted", "memory",
        "attached", "additional", "diagnostics", "workspace", "info", "metadata",
    )
)  # fmt: skip
# These hold the user's own words, among blocks of the other kind.
_OWN_WORDS = frozenset(("user_query", "user_message", "user_request"))
_NOTICES = re.compile(r"^\[Request interrupted by user[^\]\n]{0,30}\]$", re.MULTILINE)


def users_words(text: str) -> str:
    """The text without a harness's blocks. Other markup, and a tag that is never closed, are the user's."""
    if text.startswith("[Request"):
        text = _NOTICES.sub("", text).strip()
    if "</" not in text:
        return text
    kept, done, opening = [], 0, None
    for tag in _TAG.finditer(text):
        closes, name = tag.groups()
        if opening is None:
            if not closes and (name in _OWN_WORDS or not _HARNESS_WORDS.isdisjoint(re.split("[-_]", name.lower()))):
                opening = tag
        elif closes and name == opening[2]:
            kept.append(text[done : opening.start()])
            if name in _OWN_WORDS:
                kept.append(text[opening.end() : tag.start()])
            done, opening = tag.end(), None
    return "\n".join(filter(None, map(str.strip, (*kept, text[done:])))) if kept else text
