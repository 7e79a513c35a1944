"""Label a table of utterances on a Ray cluster: python ray_labels.py IN.parquet OUT_FOLDER

The table needs a "text" column. Each worker loads one labeller, and uses one core.
"""

import sys
from typing import Any

import numpy as np
import ray

from dissat import DissatLabeller


class Labelling:
    def __init__(self) -> None:
        self._labeller = DissatLabeller(threads=1)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        labels = self._labeller.label_many(text or "" for text in batch["text"])
        types = {name: np.array([label.types[name] for label in labels]) for name in self._labeller.types}
        return batch | types | {"p_dissatisfied": np.array([label.p_dissatisfied for label in labels])}


if __name__ == "__main__":
    table = ray.data.read_parquet(sys.argv[1])
    # One core is left for reading and writing.
    workers = ray.data.ActorPoolStrategy(min_size=1, max_size=max(1, int(ray.cluster_resources()["CPU"]) - 1))
    table.map_batches(Labelling, batch_size=512, compute=workers, num_cpus=1).write_parquet(sys.argv[2])
