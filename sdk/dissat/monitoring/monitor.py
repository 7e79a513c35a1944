"""`SatisfactionMonitor`: notices that a conversation is going wrong while it can still change course."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from numbers import Real
from typing import Any

from dissat.engine.bundle import calibrated_with, open_bundle
from dissat.engine.devices import Device
from dissat.engine.hub import locate
from dissat.errors import InputError, InputTypeError, located
from dissat.labelling.labeller import DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.monitoring.arguments import read_bot, read_tools
from dissat.monitoring.details import MonitorDetails
from dissat.monitoring.events import Event, event, events_of
from dissat.monitoring.exchange import Change, Exchange
from dissat.monitoring.features import Tally
from dissat.monitoring.network import Network
from dissat.monitoring.progress import Follower, Progress
from dissat.monitoring.readings import Assessment, Reading
from dissat.monitoring.saved_state import restored, saved
from dissat.reading.candidates import read_turn
from dissat.reading.messages import read_conversation
from dissat.reading.objects import refuse_frame
from dissat.reading.records import parse
from dissat.reading.roles import Roles
from dissat.threads import Lock, in_thread


class SatisfactionMonitor:
    """Follows any number of conversations, each in a state of its own.

    >>> state = SatisfactionMonitor().start()
    >>> state.update(user="Where is my order?", bot="Do you like jazz?").p_breakdown > 0.5
    True
    >>> state.update(user="You are not listening to me!").needs_attention
    True

    Args:
        model: A monitor bundle's folder or hub id; by default the one in the wheel.
        device: As for `DissatScorer`; so are `threads`, `revision` and `roles`.
        alarm: `needs_attention` goes on when `p_dissatisfied` reaches the first, and off below the second. By default
            (0.6, 0.4), or what `dissat calibrate` chose for this model.
        labeller: Your own, or one that you have loaded already.

    Raises:
        InputError: `alarm` is not two levels from 1 down to 0, or another option has no such value.
        DissatError: A model cannot be loaded, for the reasons that `DissatScorer` lists.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        *,
        alarm: tuple[float, float] | None = None,
        labeller: DissatLabeller | None = None,
        revision: str | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        levels = alarm if isinstance(alarm, Sequence) else ()
        if alarm is not None and (
            len(levels) != 2
            or not all(isinstance(level, Real) for level in levels)
            or not 1 >= alarm[0] >= alarm[1] >= 0
        ):
            raise InputError(f"alarm is the levels for on and then off, from 1 down to 0, as (0.6, 0.4); not {alarm!r}")
        if not isinstance(labeller, DissatLabeller | None):
            raise InputTypeError(f"labeller is a DissatLabeller, not {type(labeller).__name__}")
        self._roles = Roles(roles)
        bundle = open_bundle(folder := locate(model, revision, "monitor"), "monitor")
        embedder = None if model is None else calibrated_with(folder, "embedder")
        network = Network(bundle, labeller or DissatLabeller(embedder, device, threads), device, threads)
        on, off = alarm or bundle.details(MonitorDetails).alarm
        self._follower = Follower(network, float(on), float(off))
        self._settings: dict[str, Any] = {"model": None if model is None else folder, "device": device}
        self._settings |= {"threads": threads, "alarm": alarm, "labeller": labeller, "roles": dict(roles or {})}

    @property
    def device(self) -> str:
        """Where the encoder really runs: `"cpu"` or `"cuda"`."""
        return self._follower.network.device

    def start(self, *, returning_user: bool | None = None, name_given: bool | None = None) -> "ConversationState":
        """A new conversation, with what you know of its user already.

        Args:
            returning_user: Whether they have talked to the bot before. `None` is unknown.
            name_given: Whether they have given their name. `None` is unknown.

        Raises:
            InputError: One of them is not True, False or None.
        """
        checked = event("user", "", returning_user=returning_user, name_given=name_given)
        known = {"returning_user": checked.returning_user, "name_given": checked.name_given}
        tally = Tally(latest={name: float(value) for name, value in known.items() if value is not None})
        return self._state(Exchange(Progress(self._follower.network.blank, tally)))

    def resume(self, state: str | bytes | Mapping[str, Any]) -> "ConversationState":
        """A conversation from its `to_json()` or `to_dict()`, saved by any process or earlier release.

        >>> monitor = SatisfactionMonitor()
        >>> state = monitor.start()
        >>> _ = state.update(user="Hi", bot="Hello!")
        >>> monitor.resume(state.to_json()).update(user="Bye") == state.update(user="Bye")
        True

        Args:
            state: What either of those returned. The JSON may be text or bytes.

        Raises:
            InputError: It is no saved state, is damaged, or is of a later release's format.
        """
        with located("the saved state"):
            text = state.decode(errors="surrogateescape") if isinstance(state, bytes) else state
            plain = parse(text) if isinstance(text, str) else text
        return self._state(restored(plain, self._follower))

    def _state(self, exchange: Exchange) -> "ConversationState":
        return ConversationState(self, self._follower, self._roles, exchange)

    def assess(self, conversation: Any) -> Assessment:
        """The readings after each turn of a finished conversation.

        >>> len(SatisfactionMonitor().assess(["Hi", "Hello! How can I help?", "Never mind, thanks."]).turns)
        3

        Args:
            conversation: In any form that `DissatScorer.rank()` takes. One from `Logs` brings its details.

        Raises:
            InputError: It cannot be read, or has no turn.
        """
        return self._assessed([self._events(conversation)])[0]

    def assess_many(self, conversations: Iterable[Any]) -> list[Assessment]:
        """What `assess()` gives for each conversation, in order and faster.

        Args:
            conversations: A list or other iterable of them, such as `Logs`.

        Raises:
            InputError: As for `assess()`, with the index.
        """
        refuse_frame(conversations, "conversations")
        if isinstance(conversations, str | bytes | Mapping) or not isinstance(conversations, Iterable):
            raise InputTypeError(f"conversations is a list, not {type(conversations).__name__}; for one, use assess()")
        read = []
        for place, conversation in enumerate(conversations):
            # A log's errors name their own place.
            with nullcontext() if isinstance(conversation, LoggedConversation) else located(f"conversations[{place}]"):
                read.append(self._events(conversation))
        return self._assessed(read)

    def _events(self, conversation: Any) -> list[Event]:
        if not (events := events_of(read_conversation(conversation, self._roles))):
            raise InputError("the conversation has no turn of the user's or the bot's to assess")
        return events

    def _assessed(self, conversations: Sequence[Sequence[Event]]) -> list[Assessment]:
        return [Assessment(**vars(found[-1]), turns=tuple(found)) for found in self._follower.followed(conversations)]

    async def assess_async(self, conversation: Any) -> Assessment:
        """`assess()`, in a thread."""
        return await in_thread(self.assess, conversation)

    async def assess_many_async(self, conversations: Iterable[Any]) -> list[Assessment]:
        """`assess_many()`, in a thread."""
        return await in_thread(self.assess_many, conversations)

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        SatisfactionMonitor.__init__(self, **settings)


class ConversationState:
    """One conversation in progress, from `SatisfactionMonitor.start()` or `resume()`."""

    def __init__(self, monitor: SatisfactionMonitor, follower: Follower, roles: Roles, exchange: Exchange) -> None:
        self._monitor, self._follower, self._roles = monitor, follower, roles
        # An update puts a new one in its place as its last act, so one that fails changes nothing.
        self._exchange = exchange
        self._lock = Lock()

    def update(
        self,
        user: Any = None,
        bot: Any = None,
        *,
        tools: Any = None,
        append: bool = False,
        replace: bool = False,
        silence: float | None = None,
        topic: str | None = None,
        topic_accepted: bool | None = None,
        name_given: bool | None = None,
        returning_user: bool | None = None,
        latency: float | None = None,
        user_latency: float | None = None,
        asr_confidence: float | Iterable[float] | None = None,
        yes: bool | None = None,
        no: bool | None = None,
        stop: bool | None = None,
        profanity: bool | None = None,
        clarification: bool | None = None,
    ) -> Reading:
        """Take what has been said or done, and give the reading after it.

        >>> monitor = SatisfactionMonitor()
        >>> state = monitor.start()
        >>> _ = state.update(user="When do you close?", bot="At s")
        >>> state.update(bot="ix.", append=True) == monitor.start().update("When do you close?", "At six.")
        True

        Args:
            user: The user's turn, as a string or a message.
            bot: The bot's, likewise. With both, the user spoke first.
            tools: Tool calls and their results, as one message or `ToolUse`, or a list. A result may follow its call
                in a later update.
            append: `bot` is a chunk of a stream, as text or as a client gives it, and goes on with the bot's turn.
            replace: `bot` stands in place of all that the bot has said since the user spoke: it was regenerated, or
                cut short. `""` takes it back.
            silence: Seconds for which the user said nothing.
            topic: Your own name for the subject, which holds until you give another. This and the rest are what you
                know beside the words: leave out what you do not.
            topic_accepted: Whether the user took up the topic that was offered.
            name_given: As for `SatisfactionMonitor.start()`; so is `returning_user`.
            latency: Seconds that the bot took to answer.
            user_latency: Seconds that the user took to answer.
            asr_confidence: The speech recogniser's confidence in the user's turn, from 0 to 1, or one for each token.
            yes: Whether the user said yes; likewise `no` and `stop`. By default these are read from the text.
            profanity: Whether the turn has profanity. By default it is read from the text.
            clarification: Whether the bot asks the user to repeat. By default it is read from the text.

        Raises:
            InputError: An argument cannot be read, or does not go with the others. The state is then as it was.
        """
        has_user = user is not None or silence is not None
        if not has_user and bot is None and tools is None and not append:
            raise InputError("update() needs user=, bot=, tools= or silence=")
        change = _change(append, replace, bot is not None, has_user)
        said, reply, attempts = read_turn(user, "user"), read_bot(bot, append), read_tools(tools, self._roles)
        if silence is not None and (said or user_latency is not None):
            raise InputError("silence= stands for a turn in which the user said nothing; for a pause, user_latency=")
        of_user = {"latency": user_latency if silence is None else silence, "asr_confidence": asr_confidence}
        of_user |= {"yes": yes, "no": no, "stop": stop}
        of_bot = {"latency": latency, "clarification": clarification}
        if not has_user and any(value is not None for value in of_user.values()):
            raise InputError("user_latency, asr_confidence, yes, no and stop are of the user's turn; give user= too")
        if bot is None and not append and any(value is not None for value in of_bot.values()):
            raise InputError("latency and clarification are of the bot's turn; give bot= too, or use user_latency=")
        shared = {"topic": topic, "topic_accepted": topic_accepted, "profanity": profanity}
        shared |= {"name_given": name_given, "returning_user": returning_user}
        turn = event("user", said, **of_user, **shared) if has_user else None
        if has_user:  # They count once for the pair.
            shared = {} if profanity is None or bot is None else {"profanity": False}
        details = event("bot", "", **of_bot, **shared)
        with self._lock:
            exchange = self._exchange.with_user(turn, self._follower) if turn else self._exchange
            exchange = exchange.with_bot(reply.text, details, change, reply.attached)
            self._exchange = exchange.with_attempts([*attempts, *reply.attempts]).followed(self._follower)
            return self._exchange.now[1]

    async def update_async(self, user: Any = None, bot: Any = None, **known: Any) -> Reading:
        """`update()`, in a thread. If it is cancelled, the state is as it was.

        Await each before the next, so that the turns keep their order.
        """
        known = {name: list(value) if isinstance(value, Iterator) else value for name, value in known.items()}
        while True:
            # A thread cannot be stopped, so it works on a copy.
            copy = ConversationState(self._monitor, self._follower, self._roles, before := self._exchange)
            reading = await in_thread(copy.update, user, bot, **known)
            with self._lock:
                if self._exchange is before:
                    self._exchange = copy._exchange
                    return reading

    def to_dict(self) -> dict[str, Any]:
        """Plain values of a bounded size, which include the masked text of the last ten turns."""
        return saved(self._exchange, self._follower)

    def to_json(self) -> str:
        """`to_dict()` as JSON, for `SatisfactionMonitor.resume()`."""
        return json.dumps(self.to_dict(), separators=(",", ":"))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._monitor.resume, (self.to_dict(),)


def _change(append: Any, replace: Any, has_bot: bool, has_user: bool) -> Change:
    if append not in (True, False) or replace not in (True, False):
        raise InputTypeError("append and replace are True or False; the text goes in bot=")
    if append and replace:
        raise InputError("give append= or replace=, not both")
    if (append or replace) and has_user and not has_bot:
        raise InputError("append= and replace= are for the bot's turn; give bot= with them")
    if replace and (has_user or not has_bot):
        raise InputError("replace= takes bot= alone; give the user's next turn in an update after it")
    return "append" if append else "replace" if replace else "message"
