"""Checks on a bundle without its checkpoint. The CUDA graph, which rounds no activations, stands in for torch."""

import numpy as np

from dissat import DissatLabeller
from dissat.engine.bundle import Bundle
from dissat.probes import probe
from dissat_export.checks import Check

# In risk for a predictor; as 1 less the cosine for an embedder's vectors and a generator's roots of probabilities.
_DRIFT = {"predictor": 0.02, "embedder": 0.02, "generator": 0.05}
_LEAST_SPREAD = 1e-4


def inspect(bundle: Bundle) -> list[Check]:
    kind, found = bundle.kind, probe(bundle)()
    checks = [Check("cpu: spread of the outputs among inputs", float(np.ptp(found, 0).max()), _LEAST_SPREAD, True)]
    if kind in _DRIFT:
        other = probe(bundle, "cuda")()
        drift = np.abs(found - other).mean() if kind == "predictor" else 1 - (found * other).sum(1).mean()
        checks.append(Check("mean difference between the two graphs", float(drift), _DRIFT[kind], is_drift=True))
    if kind == "embedder":
        DissatLabeller(bundle.folder, "cpu").label("Its label set must load too.")
    return checks
