"""The one weights file that the CPU and CUDA graphs share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from dissat.engine.bundle import WEIGHTS

_ALIGNMENT = 64


class Weights:
    """Tensors laid end to end. The graphs hold each one's name, type, shape and place."""

    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        self._tensors = dict(sorted(tensors.items()))
        self._offsets = {}
        end = 0
        for name, tensor in self._tensors.items():
            self._offsets[name] = end
            end += tensor.nbytes + -tensor.nbytes % _ALIGNMENT

    def reference(self, name: str) -> onnx.TensorProto:
        array = self._tensors[name]
        tensor = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in (("location", WEIGHTS), ("offset", self._offsets[name]), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        return tensor

    def save(self, folder: Path) -> None:
        with (folder / WEIGHTS).open("wb") as file:
            for name, tensor in self._tensors.items():
                file.seek(self._offsets[name])
                file.write(np.ascontiguousarray(tensor).tobytes())
