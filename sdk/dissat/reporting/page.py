"""The report as one HTML file that needs no network."""

import base64
import hashlib
import math
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from dissat.reporting import charts
from dissat.reporting.excerpts import Excerpts, as_script
from dissat.reporting.findings import Comparison, Findings
from dissat.reporting.plain import Mask, plain
from dissat.reporting.rates import FEWEST_CONVERSATIONS
from dissat.reporting.study import Study

_FILES = Path(__file__).parent / "assets"


def page(ours: tuple[Study, Findings], other: tuple[Study, Comparison] | None, mask: Mask) -> str:
    excerpts = Excerpts(mask)
    figures = plain(ours[1], mask, partial(excerpts.link, ours[0]))
    compared = other and plain(other[1], mask, partial(excerpts.link, other[0]))
    environment = Environment(
        loader=FileSystemLoader(_FILES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "words": lambda name: name.replace("_", " "), "odds": _odds}
    leading = [*figures["types"].values(), *figures["problems_to_types"]]
    leading += [trigger["dissatisfied"] for trigger in (*figures["questions"], *figures["replies"])]
    links = ([one["examples"] for one in part if one["examples"] is not None] for part in (figures["worst"], leading))
    script = (_FILES / "viewer.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").render(
        f=figures,
        compared=compared,
        charts=charts,
        fewest=FEWEST_CONVERSATIONS,
        data=Markup(as_script(excerpts.data(*links))),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _percent(share: float, sign: str = "") -> str:
    return f"{share:{sign}.1%}"


def _odds(effect: dict[str, Any]) -> str:
    if effect["coefficient"] is None:
        return "\u221e" if effect["raises"] else "0\u00d7"
    odds = math.exp(effect["coefficient"])
    return f"{odds:.{0 if odds >= 10 else 1 if odds >= 1 else 2}f}\u00d7"
