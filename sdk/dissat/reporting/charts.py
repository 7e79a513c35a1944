"""Charts as inline SVG, as wide as a phone. Each mark links to the conversations behind it."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

Rate = Mapping[str, Any]

_BLUE, _RED, _GREY = "#4477aa", "#c0392b", "#6b7280"
_WIDTH = 4.6
_LABEL_LETTERS = 22
_STYLE: Any = {
    "svg.fonttype": "none", "svg.hashsalt": "dissat", "font.size": 10, "text.parse_math": False, "text.usetex": False,
    "font.family": "sans-serif", "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": _GREY,
    "axes.axisbelow": True, "grid.color": "#e5e7eb",
}  # fmt: skip


@contextmanager
def _axes(height: float, left: float, bottom: float, drawn: list[Markup]) -> Iterator[Axes]:
    """Sizes are in inches. Fixed margins spare a second pass of layout."""
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with fonts of its own.
        figure = Figure((_WIDTH, height))
        yield figure.add_axes((left / _WIDTH, bottom / height, 1 - (left + 0.25) / _WIDTH, 1 - (bottom + 0.1) / height))
        figure.savefig(
            file := io.StringIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    svg = file.getvalue()
    drawn.append(Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])))


def _link(rate: Rate) -> str | None:
    return None if rate["examples"] is None else f"#cases-{rate['examples']}"


def _label(text: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= _LABEL_LETTERS else f"{text[: _LABEL_LETTERS - 1]}…"


def _rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(_label, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")


def _margin(names: Sequence[str]) -> float:
    return 0.25 + 0.078 * max(len(_label(name)) for name in names)


def bars(rates: Sequence[tuple[str, Rate]]) -> Markup:
    names, drawn = [name for name, _ in rates], list[Markup]()
    with _axes(0.5 + 0.28 * len(rates), _margin(names), 0.3, drawn) as axes:
        for y, (_, rate) in enumerate(rates):
            axes.barh(y, rate["rate"], 0.65, color=_BLUE, alpha=0.75, url=_link(rate))
            axes.plot([rate["low"], rate["high"]], [y, y], color="black", linewidth=1)
        axes.set_xlim(left=0)
        _rows(axes, names)
    return drawn[0]


def differences(found: Sequence[tuple[str, Rate]]) -> Markup:
    names, drawn = [name for name, _ in found], list[Markup]()
    with _axes(0.5 + 0.28 * len(found), _margin(names), 0.3, drawn) as axes:
        axes.axvline(0, color=_GREY, linewidth=1)
        for y, (_, one) in enumerate(found):
            colour = _RED if one["low"] > 0 else _BLUE if one["high"] < 0 else _GREY
            axes.plot([one["low"], one["high"]], [y, y], color=colour)
            axes.scatter(one["difference"], y, color=colour, zorder=3, urls=[_link(one)])
        _rows(axes, names)
    return drawn[0]


def trend(rates: Sequence[tuple[str, Rate]]) -> Markup:
    names, drawn = [name.removeprefix("week of ") for name, _ in rates], list[Markup]()
    with _axes(2.4, 0.6, 0.3, drawn) as axes:
        places = range(len(rates))
        axes.vlines(places, [r["low"] for _, r in rates], [r["high"] for _, r in rates], color=_GREY, linewidth=1)
        axes.plot(places, [rate["rate"] for _, rate in rates], color=_BLUE, alpha=0.5)
        for x, (_, rate) in enumerate(rates):
            axes.scatter(x, rate["rate"], color=_BLUE, zorder=3, urls=[_link(rate)], clip_on=False)
        step = 1 + len(names) * (2 + max(map(len, names))) // 48
        axes.set_xticks(places[::step], names[::step])
        axes.set_xlim(-0.5 - len(rates) / 20, len(rates) * 1.05 - 0.5)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
    return drawn[0]


def curve(satisfaction: Sequence[float], broke_down_at: int) -> Markup:
    drawn: list[Markup] = []
    with _axes(1.3, 0.6, 0.3, drawn) as axes:
        axes.plot(range(1, len(satisfaction) + 1), satisfaction, color=_BLUE)
        axes.axvline(broke_down_at + 1, color=_RED, linestyle=":")
        axes.plot(broke_down_at + 1, satisfaction[broke_down_at], "o", color=_RED)
        axes.set(ylim=(-0.05, 1.05), yticks=(0, 0.5, 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return drawn[0]
