"""Dicts and clients' objects, read alike, so that no client library is imported."""

import json
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Protocol

from dissat.errors import InputTypeError, LimitError
from dissat.limits import MAX_NESTING

BODY_FIELDS = ("content", "parts", "blocks", "text", "value", "refusal", "transcript")
_ABSENT = object()


class Keyed(Protocol):
    def get(self, name: str, /) -> Any: ...

    def __contains__(self, name: object, /) -> bool: ...


class _Attributes:
    __slots__ = ("_item",)

    def __init__(self, item: Any) -> None:
        self._item = item

    def get(self, name: str) -> Any:
        value = getattr(self._item, name, None)
        return None if callable(value) else value

    def __contains__(self, name: object) -> bool:
        value = getattr(self._item, str(name), _ABSENT)
        return value is not _ABSENT and not callable(value)


def keyed(item: Any) -> Keyed:
    """A dict as it is, or an object's attributes other than its methods."""
    if type(item) is dict:
        return item
    if hasattr(type(item), "__pydantic_fields__"):
        # Asking a pydantic model for an attribute that it lacks is slow, and most that we ask for are lacking.
        own: dict[str, Any] = vars(item)
        if "type" in own or not own.keys().isdisjoint(BODY_FIELDS):
            return own | extra if (extra := item.__pydantic_extra__) else own
    return item if isinstance(item, Mapping) else _Attributes(item)


def field(item: Any, *path: str) -> Any:
    """What lies at the end of a path of keys or attributes, or None."""
    for name in path:
        if item is None:
            break
        item = keyed(item).get(name)
    return item


def first(item: Keyed, names: Iterable[str]) -> Any:
    for name in names:
        if (value := item.get(name)) is not None:
            return value
    return None


def word(value: Any) -> str | None:
    """A role or a type, which may be an enum's member."""
    if isinstance(value, Enum):
        value = value.value
    return value if isinstance(value, str) else None


def listed(value: Any) -> list[Any] | tuple[Any, ...]:
    """The items of a list, and none of anything else."""
    return value if isinstance(value, list | tuple) else ()


def has_body(item: Keyed) -> bool:
    return any(name in item for name in BODY_FIELDS)


def json_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain, skipkeys=True)
    except (RecursionError, ValueError):
        raise LimitError(f"a tool's data is nested more than {MAX_NESTING} deep (MAX_NESTING)") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return None if isinstance(value, bytes) else str(value)


def is_frame(value: Any) -> bool:
    """Whether it is a pandas or Polars frame, an Arrow table or a Hugging Face dataset."""
    return hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def refuse_frame(value: Any, name: str) -> None:
    """Iterating over a frame gives the names of its columns, which would pass for texts."""
    if is_frame(value):
        raise InputTypeError(f'{name} is a whole table; pass one column of it, such as table["text"]')
