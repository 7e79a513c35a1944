"""What has been worked out from a text, kept for the next turn of its conversation."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from dissat.threads import Lock, after_fork

_Value = TypeVar("_Value")
# What the cache itself takes for an entry, which counts where the values are small.
ENTRY_BYTES = 200


class Cache(Generic[_Value]):
    """Holds at most `size` bytes, and drops what was used longest ago. Safe among threads."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self.clear()
        # A thread of the parent may have been half-way through a change.
        after_fork(self, Cache.clear)

    def clear(self) -> None:
        with self._lock:
            self._entries: OrderedDict[Hashable, tuple[_Value, int]] = OrderedDict()
            self.held = 0

    def get(self, key: Hashable) -> _Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: _Value, size: int) -> None:
        with self._lock:
            if size > self._size or key in self._entries:
                return
            self._entries[key] = value, size
            self.held += size
            while self.held > self._size:
                self.held -= self._entries.popitem(last=False)[1][1]
