"""A conversation as a generator's token ids, shared by training and inference."""

from collections.abc import Sequence
from dataclasses import dataclass

from dissat.conversation import Conversation
from dissat.engine.manifests import Count
from dissat.engine.tokenizer import CHARACTERS_PER_TOKEN, compiled
from dissat.escaping import well_formed
from dissat.normalising import clipped

MOST_TOKENS = Count(512)
# Of each end of a tool's arguments, and of its result.
_TOOL_REACH = 400


@dataclass(frozen=True)
class Template:
    """A chat template, as the ids that stand between the texts. A GPT-2 or DialoGPT has only its end-of-text id."""

    # What opens a prompt that has no system text, up to the user's first words.
    start: Sequence[int]
    before_system: Sequence[int]
    after_system: Sequence[int]
    after_user: Sequence[int]
    after_bot: Sequence[int]
    # After the user's last turn.
    before_reply: Sequence[int]
    # Any of these ends a reply. Training teaches the first.
    stops: Sequence[int]
    # The system text of a conversation that has none.
    system: str = ""
    prompt_tokens: Count = MOST_TOKENS
    reply_tokens: Count = MOST_TOKENS

    def __post_init__(self) -> None:
        between = [token for value in vars(self).values() if isinstance(value, list | tuple) for token in value]
        if not all(0 <= token < 2**31 for token in between) or not self.stops:
            raise ValueError("token ids are whole numbers from 0, and there is at least one stop")


class Prompter:
    def __init__(self, tokenizer_definition: str, template: Template) -> None:
        self.template = template
        self._tokenizer = compiled(tokenizer_definition)

    def encode(self, text: str, limit: int) -> list[int]:
        """At most `limit` tokens: of a longer text, its opening and its end."""
        text = clipped(text.strip(), limit * CHARACTERS_PER_TOKEN // 2)
        ids: list[int] = self._tokenizer.encode(well_formed(text)).ids
        return ids if len(ids) <= limit else ids[: limit - limit // 2] + ids[len(ids) - limit // 2 :]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids))).strip()

    def prompt(self, conversation: Conversation) -> list[int]:
        """The system text, the latest turns that fit, and the cue for a reply."""
        t = self.template
        system = self.encode(conversation.system or t.system, t.prompt_tokens // 2)
        head = [*t.before_system, *system, *t.after_system] if system else list(t.start)
        room = t.prompt_tokens - len(head) - len(t.before_reply)
        texts = _texts(conversation)[::-1][: t.prompt_tokens]
        body = self.encode(texts[0], room)
        for i in range(1, len(texts), 2):
            left = room - len(body) - len(t.after_user) - len(t.after_bot)
            # The latest exchange is cut to fit. An older one is whole or left out.
            limit = left // 2 if i == 1 else left + 1
            if limit < 1:
                break
            bot, user = self.encode(texts[i], limit), self.encode("".join(texts[i + 1 : i + 2]), limit)
            if len(bot) + len(user) > left:
                break
            body = [*user, *t.after_user, *bot, *t.after_bot, *body]
        return [*head, *body, *t.before_reply]


def _texts(conversation: Conversation) -> list[str]:
    """Templates want the user to speak first and last, so an empty turn stands for a user who did not.

    Few small models' templates know tools, so each use is told in the user's turn that it lies nearest to.
    """
    turns = conversation.turns
    texts = [turn.text for turn in turns]
    if not turns or turns[-1].role == "bot":
        texts.append("")
    for use in conversation.tools:
        i = use.after - 1 if 0 < use.after <= len(turns) and turns[use.after - 1].role == "user" else use.after
        outcome = f"{'failed' if use.failed else 'gave'}: {clipped(use.result or '', _TOOL_REACH)}"
        texts[min(i, len(texts) - 1)] += f"\n(The tool {use.name}({clipped(use.arguments, _TOOL_REACH)}) {outcome})"
    return texts
