"""`SatisfactionMonitor`: notices that a conversation is going wrong while it can still change course."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from dissat.engine.bundle import open_bundle
from dissat.engine.hub import locate
from dissat.engine.runtime import Device
from dissat.errors import InputError, InputTypeError
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.events import Event, event, events_of, joined
from dissat.monitoring.network import Network
from dissat.monitoring.progress import Alarm, Progress, restored, saved
from dissat.monitoring.readings import Assessment, Reading
from dissat.reading.messages import read_conversation, read_turn
from dissat.reading.records import located, parse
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
        alarm: `needs_attention` goes on when `p_dissatisfied` reaches the first, and off below the second.
        labeller: Your own, or one that you have loaded already.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        *,
        alarm: Alarm = (0.6, 0.4),
        labeller: DissatLabeller | None = None,
        revision: str | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        levels = alarm if isinstance(alarm, Sequence) else ()
        if (
            len(levels) != 2
            or not all(isinstance(level, Real) for level in levels)
            or not 1 >= alarm[0] >= alarm[1] >= 0
        ):
            raise InputError(f"alarm is the levels for on and then off, from 1 down to 0, as (0.6, 0.4); not {alarm!r}")
        if not isinstance(labeller, DissatLabeller | None):
            raise InputTypeError(f"labeller is a DissatLabeller, not {type(labeller).__name__}")
        self._alarm, self._roles = (float(alarm[0]), float(alarm[1])), Roles(roles)
        bundle = open_bundle(locate(model, revision, "monitor"), "monitor")
        self._network = Network(bundle, labeller or DissatLabeller(None, device, threads), device, threads)
        self._settings: dict[str, Any] = {"model": None if model is None else bundle.folder, "device": device}
        self._settings |= {"threads": threads, "alarm": alarm, "labeller": labeller, "roles": dict(roles or {})}

    @property
    def device(self) -> str:
        """Where the encoder really runs: `"cpu"` or `"cuda"`."""
        return self._network.device

    def start(self, *, returning_user: bool | None = None, name_given: bool | None = None) -> "ConversationState":
        """A new conversation."""
        checked = event("user", "", returning_user=returning_user, name_given=name_given)
        known = {name: v for name in ("returning_user", "name_given") if (v := getattr(checked, name)) is not None}
        return ConversationState(self, self._network, self._alarm, Progress(self._network.blank), None, known)

    def resume(self, state: str | bytes | Mapping[str, Any]) -> "ConversationState":
        """A conversation from its `to_json()` or `to_dict()`, saved by any process or earlier release.

        >>> monitor = SatisfactionMonitor()
        >>> state = monitor.start()
        >>> _ = state.update(user="Hi", bot="Hello!")
        >>> monitor.resume(state.to_json()).update(user="Bye") == state.update(user="Bye")
        True
        """
        with located("the saved state"):
            text = state.decode(errors="surrogateescape") if isinstance(state, bytes) else state
            plain = parse(text) if isinstance(text, str) else text
        return ConversationState(self, self._network, self._alarm, *restored(plain, self._network))

    def assess(self, conversation: Any) -> Assessment:
        """A finished conversation, in any form that `DissatScorer.rank()` takes. One from `Logs` brings its details.

        >>> len(SatisfactionMonitor().assess(["Hi", "Hello! How can I help?", "Never mind, thanks."]).turns)
        3
        """
        progress, readings = Progress(self._network.blank), []
        for turn in events_of(read_conversation(conversation, self._roles)):
            progress, reading = progress.after(turn, self._network, self._alarm)
            readings.append(reading)
        if not readings:
            raise InputError("the conversation has no turn of the user's or the bot's to assess")
        return Assessment(**vars(readings[-1]), turns=tuple(readings))

    async def assess_async(self, conversation: Any) -> Assessment:
        return await in_thread(self.assess, conversation)

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        SatisfactionMonitor.__init__(self, **settings)


class ConversationState:
    """One conversation in progress, from `SatisfactionMonitor.start()` or `resume()`."""

    def __init__(
        self,
        monitor: SatisfactionMonitor,
        network: Network,
        alarm: Alarm,
        settled: Progress,
        latest: Event | None,
        known: Mapping[str, bool],
    ) -> None:
        self._monitor, self._network, self._alarm, self._known = monitor, network, alarm, known
        # The latest turn may yet grow by another message from the same side, so what came before it is kept apart.
        self._settled, self._latest = settled, latest
        self._now = settled.after(latest, network, alarm) if latest else None
        self._lock = Lock()

    def update(
        self,
        user: Any = None,
        bot: Any = None,
        *,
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
        """Take the user's turn, the bot's, or both with the user's first. Each is a string or a message.

        `silence` is seconds for which the user said nothing. The other options are what you know beside the words;
        leave out what you do not. After an error the state is as it was.
        """
        if user is None and bot is None and silence is None:
            raise InputError("update() needs user=, bot= or silence=")
        said, reply = read_turn(user, "user"), read_turn(bot, "bot")
        if silence is not None and (said or user_latency is not None):
            raise InputError("silence= stands for a turn in which the user said nothing; for a pause, user_latency=")
        of_user = {"latency": user_latency if silence is None else silence, "asr_confidence": asr_confidence}
        of_user |= {"yes": yes, "no": no, "stop": stop}
        of_bot = {"latency": latency, "clarification": clarification}
        turns = [event("user", said, **of_user)] if user is not None or silence is not None else []
        if not turns and any(value is not None for value in of_user.values()):
            raise InputError("user_latency, asr_confidence, yes, no and stop are of the user's turn; give user= too")
        if bot is None and any(value is not None for value in of_bot.values()):
            raise InputError("latency and clarification are of the bot's turn; give bot= too, or use user_latency=")
        turns += [event("bot", reply, **of_bot)] if reply else []
        given = {"topic": topic, "topic_accepted": topic_accepted, "profanity": profanity}
        given |= {"name_given": name_given, "returning_user": returning_user}
        with self._lock:
            self._take(turns, {name: value for name, value in given.items() if value is not None})
            if self._now is None:  # The bot has only called a tool so far.
                return self._settled.after(Event("user", ""), self._network, self._alarm)[1]
            return self._now[1]

    async def update_async(self, user: Any = None, bot: Any = None, **known: Any) -> Reading:
        """Await each before the next, so that the turns keep their order."""
        return await in_thread(self.update, user, bot, **known)

    def _take(self, turns: list[Event], given: dict[str, Any]) -> None:
        checked = event("user", "", **given)
        shared = {name: getattr(checked, name) for name in given}
        settled, latest, now = self._settled, self._latest, self._now
        for turn in turns:
            turn = replace(turn, **(shared if latest else {**self._known, **shared}))
            shared = {"profanity": False} if "profanity" in shared else {}  # They count once for the pair.
            if latest and now:
                settled, turn = (settled, joined(latest, turn)) if latest.role == turn.role else (now[0], turn)
            latest, now = turn, settled.after(turn, self._network, self._alarm)
        self._settled, self._latest, self._now = settled, latest, now

    def to_dict(self) -> dict[str, Any]:
        """Plain values, which include the text of the last nine turns."""
        with self._lock:
            return saved(self._settled, self._latest, self._known, self._network)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), separators=(",", ":"))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._monitor.resume, (self.to_dict(),)
