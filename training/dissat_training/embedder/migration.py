"""Goes on from an unfinished run of 0.1.0, which had other defaults and no relation head."""

import logging
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from dissat.errors import InputError
from dissat_training.checkpoints import is_finished
from dissat_training.claims import claimed_with
from dissat_training.embedder.model import Encoder
from dissat_training.loop import last_saved

_log = logging.getLogger(__name__)
# The new steps are saved beside the old ones, whose optimizer does not fit the new model.
PART = "-with-relation"
# The defaults of 0.1.0, with the fingerprint of its shipped label set.
_DEFAULTS = {"labels": "8da7b754c34d", "passes": 4, "learning_rate": 1.5e-4}


def outdated(out: Path, settings: Any, with_logs: bool) -> list[str]:
    """What the run in `out` took from the defaults of 0.1.0, and `settings` take from today's."""
    stored = claimed_with(out)
    # Since then, a record has either "lessons" (contrastive) or no "passes" (paper).
    if "lessons" in stored or "passes" not in stored or is_finished(out, "embedder"):
        return []
    untouched = [name for name in _DEFAULTS if getattr(settings, name) == getattr(type(settings), name)]
    if with_logs and "labels" in untouched:
        # One fingerprint covered the logs and the old label set. The paper's recipe does not train on the labels.
        _log.warning("%s was begun by 0.1.0, so its logs cannot be checked; taking them to be the same", out)
        return ["labels"]
    return [name for name in untouched if stored.get(name) == _DEFAULTS[name]]


def load_last_step(model: Encoder, out: Path) -> bool:
    """If 0.1.0 began the run in `out`, give `model` the backbone and the split head of its last saved step."""
    if (step := last_saved(out / "state")) is None:
        return False
    try:
        weights = {name.removeprefix("encoder."): t for name, t in load_file(Path(step, "model.safetensors")).items()}
        if any(name.startswith("relation.") for name in weights):
            return False
        fresh = {name: tensor for name, tensor in model.state_dict().items() if name.startswith("relation.")}
        model.load_state_dict(weights | fresh)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{step} is damaged, or is of another backbone: {error}") from error
    _log.warning("%s is of 0.1.0: today's recipe starts from its weights, and saves to state%s", step, PART)
    return True
