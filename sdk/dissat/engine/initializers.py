"""Where a graph's tensors lie in its weights, for ONNX Runtime before 1.24, which cannot take the file from memory.

The SDK does not depend on `onnx`, so this reads the few fields that it needs from the protobuf itself.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The numbers of fields and of element types, from onnx.proto.
_GRAPH, _INITIALIZER = 7, 5
_DIMS, _TYPE, _NAME, _EXTERNAL = 1, 2, 8, 13
_TYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "float16"}


def external_tensors(model: bytes, weights: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each by its name, as a view of the buffer `weights`."""
    for tensor in map(_fields, _fields(_fields(model)[_GRAPH][0])[_INITIALIZER]):
        if place := {entry[1][0]: entry[2][0] for entry in map(_fields, tensor[_EXTERNAL])}:
            array: NDArray[Any] = np.ndarray(tensor[_DIMS], _TYPES[tensor[_TYPE][0]], weights, int(place[b"offset"]))
            yield tensor[_NAME][0].decode(), array


def _fields(message: bytes) -> dict[int, list[Any]]:
    """These messages hold only integers and runs of bytes."""
    found, at = defaultdict[int, list[Any]](list), 0
    while at < len(message):
        key, at = _integer(message, at)
        number, at = _integer(message, at)
        is_run = key & 7 == 2
        found[key >> 3].append(message[at : at + number] if is_run else number)
        at += number if is_run else 0
    return found


def _integer(message: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first; the eighth says that more follow."""
    end = next(i for i in range(at, at + 10) if message[i] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(message[at:end])), end
