"""The optional fields of a log, from the ways in which people write them."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

from dissat.errors import InputError
from dissat.logs.fields import plain

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)[./-](\d\d?)[./-]\d\d")
_ABSENT = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_YES = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_THUMBS = {
    **dict.fromkeys(("up", "thumbsup", "thumbup", "like", "liked", "positive", "good", "helpful", "true", "yes"), 1),
    **dict.fromkeys(("down", "thumbsdown", "thumbdown", "dislike", "disliked", "negative", "bad", "false", "no"), -1),
    **dict.fromkeys(("nothelpful", "unhelpful"), -1),
}
# As seconds this is the year 5138, and as milliseconds 1973.
_LATEST_SECONDS = 1e11
# Spreadsheets count days. These are the years 2000 to 2100; as seconds they would be New Year's Day, 1970.
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = (36_526, 73_051), 25_569


class Details(NamedTuple):
    """What a log says of a turn or a conversation, beside its words."""

    # Seconds since 1970. A time without a zone is taken as UTC.
    time: float | None = None
    topic: str | None = None
    rating: float | None = None
    # 1 is up and -1 down. 0 is as written: logs use it both for down and for no vote.
    thumbs: int | None = None
    # One for the utterance, or one per token.
    asr_confidence: tuple[float, ...] | None = None
    # Seconds.
    latency: float | None = None
    returning_user: bool | None = None
    name_given: bool | None = None
    topic_accepted: bool | None = None
    # An annotator's names for what is wrong with the turn. Empty says that nothing is.
    problems: tuple[str, ...] | None = None


def combined(parts: Iterable[Details]) -> Details:
    """Each field from the first part that has it, but the problems of all."""
    columns = [[value for value in column if value is not None] for column in zip(*parts, strict=True)]
    first = Details(*(column[0] if column else None for column in columns))
    return first if first.problems is None else first._replace(problems=tuple(dict.fromkeys(chain(*columns[-1]))))


def is_absent(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and value.strip().casefold() in _ABSENT)


def _number(value: Any) -> float:
    text = str(value).strip().replace("\u2212", "-")
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
        raise ValueError("is not a number")
    return number


def _thumbs(value: Any) -> int | None:
    text = str(value).strip()
    if text.startswith(("👍", "👎")):
        return 1 if text[0] == "👍" else -1
    if _NUMBER.fullmatch(text) and _number(text) in (-1, 0, 1):
        return int(_number(text))
    return _THUMBS.get(plain(text))


def _problems(value: Any) -> tuple[str, ...] | None:
    """From a list, a table of flags or probabilities, or names in one cell."""
    if isinstance(value, Mapping):
        flags = {name: str(given).strip().casefold() for name, given in value.items()}
        value = [
            name
            for name, f in flags.items()
            if (float(f.replace(",", ".")) >= 0.5 if _NUMBER.fullmatch(f) else _YES.get(f))
        ]
    if not isinstance(value, list):
        if is_absent(value) and not (isinstance(value, str) and plain(value) == "none"):
            return None
        value = re.split(r"[;,|]", str(value))
    return tuple(name for item in value if (name := str(item).strip(" \t\r\n[]'\"")) and plain(name) != "none")


class DetailReader:
    """One for each file. `date_order` is "day" or "month", for whichever comes first."""

    def __init__(self, date_order: str | None) -> None:
        self._date_order = date_order

    def __call__(self, record: Mapping[str, Any], names: Mapping[str, str]) -> Details:
        found: dict[str, Any] = {}
        if "problems" in names:
            found["problems"] = _problems(record.get(names["problems"]))
        for field in Details._fields:
            if field == "problems" or field not in names or is_absent(value := record.get(names[field])):
                continue
            try:
                if field == "rating" and not _NUMBER.fullmatch(str(value).strip()) and _thumbs(value):
                    found["thumbs"] = _thumbs(value)
                else:
                    found[field] = self._read(field, plain(names[field]), value)
            except InputError:
                raise
            except (ValueError, OverflowError) as error:
                reason = "is not a time" if field == "time" else error
                raise InputError(
                    f'{names[field]} "{str(value)[:40]}" {reason}; --column {field}= leaves it unread'
                ) from None
        return Details(**found)

    def _read(self, field: str, name: str, value: Any) -> Any:
        match field:
            case "time":
                return self._time(str(value).strip())
            case "topic":
                return str(value).strip()
            case "thumbs":
                if _thumbs(value) is None and name != "feedback":  # Feedback may be free text.
                    raise ValueError("is neither up nor down")
                return _thumbs(value)
            case "asr_confidence":
                parts = (
                    value
                    if isinstance(value, list)
                    else re.split(r",? +|;", str(value).strip("[] ").replace(" %", "%"))
                )
                return tuple(_number(str(p).rstrip("%")) / (100 if str(p).endswith("%") else 1) for p in parts)
            case "latency":
                return _number(value) / (1000 if name.endswith("ms") else 1)
            case "returning_user" | "name_given" | "topic_accepted":
                if (answer := _YES.get(str(value).strip().casefold())) is None:
                    raise ValueError("is neither yes nor no")
                return answer
        return _number(value)

    def _time(self, text: str) -> float:
        if _NUMBER.fullmatch(text):
            if _SPREADSHEET_DAYS[0] <= (number := _number(text)) < _SPREADSHEET_DAYS[1]:
                return round((number - _SPREADSHEET_1970) * 86_400, 3)
            return number / 1000 if number > _LATEST_SECONDS else number
        if _ISO_TIME.fullmatch(text):
            moment = datetime.fromisoformat(text)
        else:
            from dateutil import parser

            moment = parser.parse(text, default=datetime(1970, 1, 1), dayfirst=self._day_first(text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def _day_first(self, text: str) -> bool:
        if not (found := _DAY_AND_MONTH.search(text)):
            return False
        first, second = map(int, found.groups())
        if self._date_order is None and max(first, second) > 12:
            self._date_order = "day" if first > 12 else "month"
        if self._date_order is None and first != second:
            raise InputError(f'"{text}" may have the day or the month first; give --date-order day or month')
        return self._date_order == "day"
