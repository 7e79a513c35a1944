"""How many threads to compute on, and what keeps an object safe among threads and across `fork`."""

import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from dissat.errors import InputTypeError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Owner = TypeVar("_Owner")

# The matrices are small: more threads than this only take cores from the host.
_most_threads = 4
# A worker's models and batches, with room to spare.
_BYTES_A_WORKER = 400_000_000
_loop: ContextVar[Any] = ContextVar("loop", default=None)


def default_threads(root: Path = Path("/")) -> int:
    return min(_cores(root), _most_threads)


def keep_to_one_thread() -> None:
    """In a worker, whose neighbours use the other cores. It holds for the models that are loaded from now on."""
    global _most_threads
    _most_threads = 1


def default_workers(root: Path = Path("/")) -> int:
    """One for each core, as far as a container's limit on memory leaves room beside this process."""
    mount = root / "sys/fs/cgroup"
    files = (
        f for g in _groups(root) for f in (mount / g / "memory.max", mount / "memory" / g / "memory.limit_in_bytes")
    )
    room = [int(limit) // _BYTES_A_WORKER - 1 for file in files if (limit := _read(file).strip()).isdigit()]
    return max(1, min([_cores(root), *room]))


def _cores(root: Path) -> int:
    """Those that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([cores or 1, *_quotas(root)])))


def _groups(root: Path) -> set[Path]:
    """This process's control groups, and those above them."""
    groups = [line.split(":", 2)[-1].strip("/") for line in _read(root / "proc/self/cgroup").splitlines()]
    return {above for group in ("", *groups) for above in (Path(group), *Path(group).parents)}


def _quotas(root: Path) -> Iterator[float]:
    """In cores, in both versions of Linux's interface."""
    mount = root / "sys/fs/cgroup"
    for folder in _groups(root):
        old = [_read(mount / "cpu" / folder / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")]
        for limit in (_read(mount / folder / "cpu.max").split(), old):
            if len(limit) == 2 and all(part.isdigit() and int(part) for part in limit):
                yield int(limit[0]) / int(limit[1])


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


@contextmanager
def meanwhile(head_start: Callable[[], object]) -> Iterator[None]:
    """Runs `head_start` on another core while the block runs, and keeps its result alive until the block ends.

    It must be work that the caller would do anyway, and then finds done. So its errors are left for the caller to meet.
    """
    kept = []

    def run() -> None:
        with suppress(Exception):
            kept.append(head_start())

    thread = threading.Thread(target=run, name="dissat-loading")
    with suppress(RuntimeError):  # The process may be allowed no more threads.
        thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()


async def in_thread(
    function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    import asyncio  # Imported here because asyncio slows `import dissat`.

    return await asyncio.to_thread(function, *args, **kwargs)


async def in_own_thread(function: Callable[[], _Result]) -> _Result:
    """For work that waits on the caller's loop. It must not hold a thread of the pool that the loop may need."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    context, pool = copy_context(), ThreadPoolExecutor(1)
    context.run(_loop.set, loop := asyncio.get_running_loop())
    try:
        return await loop.run_in_executor(pool, context.run, function)
    finally:
        pool.shutdown(wait=False)


def on_callers_loop(coroutine: Coroutine[Any, Any, _Result], otherwise: str) -> _Result:
    """From within `in_own_thread`: wait for a coroutine on the loop that called."""
    import asyncio

    if (loop := _loop.get()) is None:
        coroutine.close()
        raise InputTypeError(otherwise)
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


class Lock:
    """A lock that a forked child finds open, as the thread that held it is not there to release it."""

    def __init__(self) -> None:
        self.reset()
        after_fork(self, Lock.reset)

    def reset(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_after_fork: "weakref.WeakKeyDictionary[Any, Callable[[Any], None]]" = weakref.WeakKeyDictionary()


def after_fork(owner: _Owner, repair: Callable[[_Owner], None]) -> None:
    """Call `repair(owner)` in each forked child, for as long as `owner` lives."""
    _after_fork[owner] = repair


def _repair_all() -> None:
    for owner, repair in _after_fork.items():
        repair(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_repair_all)
