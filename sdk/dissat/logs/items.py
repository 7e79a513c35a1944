"""One row, or one item of a record's list, by the names of its keys: its words and its optional fields."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dissat.errors import InputError, InputTypeError
from dissat.logs.cells import decoded
from dissat.logs.details import NO_DETAILS, Details, is_absent, read_details, shared_out
from dissat.logs.entries import LoggedMessage, check_length
from dissat.logs.fields import FieldLayout, plain
from dissat.logs.formats import Options
from dissat.logs.habits import Habits
from dissat.logs.tally import DATA_CELLS, FileTally
from dissat.logs.times import FIRST_DATED
from dissat.logs.unknown_columns import UnknownColumns
from dissat.reading.candidates import read_reply
from dissat.reading.content import Message, is_tool_type, read_parts
from dissat.reading.objects import field, first, has_body, listed
from dissat.reading.parser import MARKS, read_message, wrapped
from dissat.reading.roles import Speaker

_NESTED_DETAILS = ("metadata", "meta")
# These may hold anything under our other names, so only a conversation's id is taken from them.
_NESTED_IDS = ("context", "extra", "properties", "attributes")
# A value in an object of its own, as in {"session": {"id": 7}}, and as MongoDB and Firestore export ids and times.
_BOXES = {"conversation": ("id", "$oid"), "time": ("$date", "_seconds", "seconds"), "thumbs": ("rating",)}
_WORD_FIELDS = ("role", "text", "user", "bot")
_NOTES = ("note", "internal_note", "private_note", "internal", "private")
_OWN_FORM_MARKS = ("lc", "parts", "blocks")


def id_in(record: Mapping[str, Any], layout: FieldLayout) -> str | None:
    value = record.get(layout.names.get("conversation", ""))
    if isinstance(value, float):  # pandas makes floats of a column with a gap in it.
        value = None if value != value else str(value).removesuffix(".0")
    return None if value is None or isinstance(value, list | dict) else str(value).strip() or None


class ItemReader:
    """One for each file. In a table, `is_table`, any cell may hold JSON."""

    def __init__(self, options: Options, habits: Habits, tally: FileTally, is_table: bool) -> None:
        self.roles, self.fields, self.first_speaker = options.roles, options.fields, options.first_speaker
        self._habits, self._tally, self.is_table = habits, tally, is_table
        self._noted: set[tuple[str, ...]] = set()
        self._last_noted: tuple[str, FieldLayout] | None = None
        # False while records that were held back are read a second time.
        self.counting = True
        self.unknown_columns = UnknownColumns()

    def note(self, form: str, layout: FieldLayout | None) -> None:
        if self.counting:
            self._tally.forms[form] += 1
        if layout and (form, layout) != self._last_noted:
            self._last_noted = form, layout
            self._note_fields(layout.names, words=form.endswith(("row", "alone")))

    def _note_fields(self, names: Mapping[str, str], words: bool) -> None:
        if (keys := tuple(names.values())) not in self._noted and len(self._noted) < 100:
            self._noted.add(keys)
            for name, key in names.items():
                if words or name not in _WORD_FIELDS:
                    self.note_field(name, key)

    def note_field(self, name: str, key: str) -> None:
        if key not in (keys := self._tally.fields.setdefault(name, [])):
            keys.append(key)

    def layout(
        self, record: Mapping[str, Any], scalars: bool = False, is_row: bool = False
    ) -> tuple[Mapping[str, Any], FieldLayout]:
        """The record with its nested fields lifted to the top, and the names of its fields."""
        if dict in map(type, record.values()):
            record = self._lifted(record)
        keys = tuple(k for k, v in record.items() if not isinstance(v, list | dict)) if scalars else tuple(record)
        return record, self.fields.layout(keys, is_row)

    def _lifted(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        lifted: dict[str, Any] = {}
        unboxed = {}
        boxed = {key: _BOXES.get(kind, ()) for kind, key in self.fields.layout(tuple(record)).names.items()}
        for key, nested in record.items():
            if not isinstance(nested, dict):
                continue
            if key in _NESTED_DETAILS:
                found = self.fields.candidates(tuple(nested))
                wanted = (name for kind, names in found.items() if kind not in _WORD_FIELDS for name in names)
                lifted |= {name: nested[name] for name in wanted if name != "id"}
            elif (value := first(nested, boxed.get(key, ()))) is not None:
                unboxed[key] = value.get("$numberLong") if isinstance(value, dict) else value
            elif key in _NESTED_IDS and (inner := self.fields.layout(tuple(nested))).id_kind == "conversation":
                lifted |= {name: nested[name] for kind, name in inner.names.items() if kind == "conversation"}
        if (confidence := field(record, "parse_data", "intent", "confidence")) is not None:
            lifted["confidence"] = confidence  # Rasa.
        return {**lifted, **record, **unboxed}

    def details(self, record: Mapping[str, Any], names: Mapping[str, str]) -> Details:
        return read_details(record, names, self._habits)

    def logged(self, messages: Sequence[Message], details: Details = NO_DETAILS) -> list[LoggedMessage]:
        return [LoggedMessage(message, self._tally.name, self._habits.line, details) for message in messages]

    def history(self, items: Sequence[Any]) -> list[LoggedMessage]:
        check_length(len(items))
        if items and all(isinstance(item, str) for item in items):
            if self.first_speaker is None and len(items) > 1:
                raise InputError(
                    "a list of strings does not say who speaks first; give --first-speaker user or bot "
                    '(in Python, Logs(..., first_speaker="user"))'
                )
            order = ("bot", "user") if self.first_speaker == "bot" else ("user", "bot")
            items = [(order[i % 2], text) for i, text in enumerate(items)]
        read, count = [], 0
        for place, item in enumerate(items):
            try:
                read.append(self.read(item))
            except InputError as error:
                raise type(error)(f"message {place + 1}: {error}") from None
            check_length(count := count + len(read[-1]))
        return [each for item in (read[::-1] if _is_newest_first(read) else read) for each in item]

    def read(self, item: Any) -> list[LoggedMessage]:
        """An item of a conversation's list."""
        if not isinstance(item, Mapping) or (item.keys() == {"role", "content"} and isinstance(item["content"], str)):
            return self.logged(read_message(item, self.roles))
        flat, layout = self.layout(item)
        self._note_fields({name: key for name, key in layout.names.items() if name != "conversation"}, words=True)
        return self.read_with(item, flat, layout, self.is_flat(item, layout), in_cells=False)

    def is_flat(self, item: Mapping[str, Any], layout: FieldLayout) -> bool:
        """Whether its words are found by the names of its keys, and not by the marks of a client's own form."""
        names = layout.names
        if self.fields.own and any(name in names for name in self.fields.own if name in _WORD_FIELDS):
            return True
        if names.keys().isdisjoint(("text", "user", "bot")):
            return False
        if "role" in names and names["role"] != "type":
            return self.is_table or not (names["role"] in ("role", "sender", "from") and has_body(item))
        if "bot" in names:
            kind = item.get("type")
            return not isinstance(kind, str) or ("user" in names and not is_tool_type(kind))
        is_rasa = isinstance(item.get("event"), str)
        if is_rasa or any(mark in item for mark in _OWN_FORM_MARKS) or wrapped(item):
            return False
        return "role" not in names or not has_body(item) if "text" in names else "type" not in item

    def read_with(
        self, item: Mapping[str, Any], flat: Mapping[str, Any], layout: FieldLayout, is_flat: bool, in_cells: bool
    ) -> list[LoggedMessage]:
        names = layout.names
        if "role" in names and self._is_a_note(flat, names):
            messages = [Message("ignored", "private notes")]
        elif not is_flat:
            messages = self._in_its_own_form(item, names)
        elif layout.doubt:
            raise InputError(layout.doubt)
        elif "role" in names and "text" in names:
            messages = self._message(item, names, in_cells)
        elif "text" in names and not item.keys() <= {"", *names.values()}:
            raise InputError(
                f"found no role among {', '.join(map(str, item))}; name it with --column role=NAME, "
                f"or give --column user={names['text']} if it is all the users' words"
            )
        else:
            details = self.details(flat, names)
            of_user, of_bot = shared_out(details) if "bot" in names else (details, details)
            asked = self.cell(item.get(names.get("user") or names.get("text", "")), "user")
            answered = self.cell(item.get(names["bot"]), "bot") if "bot" in names else []
            return self.logged(asked, of_user) + self.logged(answered, of_bot)
        spoken = messages and messages[0].kind != "ignored"
        return self.logged(messages, self.details(flat, names) if spoken else NO_DETAILS)

    def _is_a_note(self, item: Mapping[str, Any], names: Mapping[str, str]) -> bool:
        """Whether staff wrote it for one another."""
        if (item.get("message_type") or item.get("type")) in _NOTES and names["role"] != "type":
            return True
        if (key := names.get("private")) is None:
            return False
        hiding = ("false", "f", "no", "n", "0") if "public" in plain(key) else ("true", "t", "yes", "y", "1", *_NOTES)
        if str(item[key]).strip().casefold().removesuffix(".0") not in hiding:
            return False
        if (role := str(item[names["role"]])) in self.roles and self.roles.speaker(role) == "user":
            raise InputError(
                f"\"{key}\" marks a user's own words as private; give --column private= if it marks no staff's notes"
            )
        return True

    def _in_its_own_form(self, item: Mapping[str, Any], names: Mapping[str, str]) -> list[Message]:
        if isinstance(value := item.get(key := names.get("text", "")), int | float):
            item = {**item, key: _as_text(value)}
        try:
            return read_message(item, self.roles)
        except InputTypeError:
            if "role" in names or "text" in names:
                raise
        lists = [key for key, value in item.items() if listed(value)]
        cure = f"--column messages={lists[0]}" if lists else "--column text=NAME and --column role=NAME"
        raise InputError(f"found no messages among {', '.join(map(str, item))[:200] or 'no keys'}; give {cure}")

    def _message(self, item: Mapping[str, Any], names: Mapping[str, str], in_cells: bool) -> list[Message]:
        role, text = item[names["role"]], _as_text(item[names["text"]])
        if is_absent(role := role if isinstance(role, str) else field(role, "role") or role):
            raise InputError(f'"{names["role"]}" is empty')
        speaker = self.roles.speaker(role := _as_text(role) if isinstance(role, int | float) else str(role))
        if in_cells and speaker in ("user", "bot") and decoded(text) is not text:
            return self.cell(text, speaker)
        if isinstance(text, str) and speaker != "tool" and text and MARKS.isdisjoint(item):
            return read_message((role, text), self.roles)
        given = {key: value for key, value in item.items() if value != "" and key not in ("type", "id")}
        return read_message(given | {"role": role, "content": text}, self.roles)

    def cell(self, value: Any, speaker: Speaker) -> list[Message]:
        """JSON that holds no words makes a turn with no text, as an attachment does."""
        data = decoded(_as_text(value))
        if not data or isinstance(data, str):
            return read_message((speaker, data or ""), self.roles)
        with suppress(InputTypeError):
            if found := [each.message for each in self.words_in(data, speaker)]:
                return found
        return [Message(speaker, attached=True), Message("ignored", DATA_CELLS)]

    def words_in(self, data: Any, speaker: Speaker, depth: int = 0) -> list[LoggedMessage]:
        """What one side says in a message, in its parts, or under a key such as "question"."""
        data = traced_argument(data)
        if listed(data) and all(field(item, "role") for item in data):
            return [each for item in data for each in self.read(item)]
        with suppress(InputTypeError):
            found = read_reply(data) if speaker == "bot" else read_parts(field(data, "message") or data, speaker)
            if found:
                return self.logged(read_message((speaker, data), self.roles) if isinstance(data, str) else found)
        if isinstance(data, Mapping) and depth < 3:
            keys = self.fields.candidates(tuple(data))
            # The bare "user" beside other keys is who is asking.
            named = [key for key in (*keys.get(speaker, ()), *keys.get("text", ())) if key != "user" or len(data) == 1]
            if named:
                return self.words_in(data[named[0]], speaker, depth + 1)
        return []


def _is_newest_first(items: Sequence[Sequence[LoggedMessage]]) -> bool:
    """As many services list a conversation's messages. Times of day alone may only have passed midnight."""
    if not items or not items[0] or items[0][0].details.time is None:
        return False
    times = [item[0].details.time or 0 for item in items if item]
    return times[0] > times[-1] > FIRST_DATED and times == sorted(times, reverse=True)


def traced_argument(data: Any) -> Any:
    """A tracer logs what a function was given as its `args` and `kwargs`."""
    if isinstance(data, Mapping) and data.keys() == {"args", "kwargs"}:
        return next(iter(listed(data["args"])), None) if not data["kwargs"] else data["kwargs"]
    return data


def _as_text(value: Any) -> Any:
    """A spreadsheet or pandas may have made a number of a text."""
    if isinstance(value, int | float):
        return "" if value != value else str(value)
    return value
