"""A queue on disk, for records that must wait until a later one shows how to read them."""

import pickle
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, Self

from dissat.errors import WriteError


class Held:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(1 << 20)  # noqa: SIM115  It is closed on exit.
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, item: Any) -> None:
        try:
            self._file.write(pickle.dumps(item))
        except OSError as error:
            raise WriteError(f"cannot keep the log's records in the temporary folder (TMPDIR): {error}") from error
        self.count += 1

    def release(self) -> Iterator[Any]:
        self._file.seek(0)
        while self.count:
            self.count -= 1
            yield pickle.load(self._file)
        self._file.seek(0)
