"""Charts as inline SVG."""

import io
import warnings
from datetime import UTC, datetime
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from flowvane.report.page import Chart
from flowvane.wording import plain

# Okabe and Ito's colours, which colour-blind readers can tell apart. Line styles take over when they run out.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("-", "--", ":", "-.")
_INK, _GREY = "#1c2430", "#5b6675"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a class named $x$ is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3af",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": "#e8ebef",
    "text.color": _INK,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def svg(chart: Chart, salt: str, wide: bool) -> str:
    """`salt` keeps the ids of several charts on one page apart."""
    named = sum(not series.faint for series in chart.series)
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(
            (9.4, 2.9) if wide else (4.7, 3.3 + 0.17 * (named // 2 if named > 4 else 0)), layout="constrained"
        )
        axes = figure.add_subplot()
        handles = _draw(axes, chart)
        _label_axes(axes, chart)
        if len(handles) > 1:
            names = [plain(name)[:32] for name, _ in handles]
            if named > 4 or wide:
                figure.legend(
                    [handle for _, handle in handles], names, loc="outside lower center", ncols=6 if wide else 2
                )
            else:
                axes.legend([handle for _, handle in handles], names)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _draw(axes: Axes, chart: Chart) -> list[tuple[str, Any]]:
    handles: list[tuple[str, Any]] = []
    for series in chart.series:
        place = len(handles) - series.faint
        colour = _COLOURS[place % len(_COLOURS)]
        x: Any = [datetime.fromtimestamp(second, UTC) for second in series.x] if chart.time_x else series.x
        handle: Any
        if series.bars:
            handle = axes.bar(x, series.y, 0.8 * (x[1] - x[0]) if len(x) > 1 else 0.8, color=colour, alpha=0.7)
        else:
            dashes = _DASHES[place // len(_COLOURS) % len(_DASHES)]
            style: Any = {"linewidth": 0.8, "alpha": 0.35} if series.faint else {"linewidth": 1.6}
            (handle,) = axes.plot(x, series.y, color=colour, linestyle=dashes, marker="." * (len(x) < 12), **style)
        if not series.faint:
            handles.append((series.name, handle))
    if chart.rule:
        handles.append((chart.rule[0], axes.axhline(chart.rule[1], color=_GREY, linestyle="--", linewidth=0.9)))
    if chart.mark:
        handles.append((chart.mark[0], axes.plot(*chart.mark[1:], "o", color=_INK, markersize=5, clip_on=False)[0]))
    return handles


def _label_axes(axes: Axes, chart: Chart) -> None:
    axes.set(title=plain(chart.title)[:60], xlabel=chart.x_label, ylabel=chart.y_label)
    for name, log, percent in (("x", chart.log_x, chart.percent_x), ("y", chart.log_y, chart.percent_y)):
        axis = getattr(axes, f"{name}axis")
        if log:
            axes.set(**{f"{name}scale": "log"})
            low, high = axis.get_view_interval()
            axis.set_minor_formatter(NullFormatter())
            if high < 20 * low:  # too few powers of ten to read a value from
                axis.set_major_locator(MaxNLocator(5, integer=high > 3))
        elif name == "x" and not percent:
            axis.set_major_locator(MaxNLocator(integer=True))
        axis.set_major_formatter(FuncFormatter(_percent if percent else _number))
    if chart.time_x:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(UTC))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))
    if chart.y_range:
        axes.set_ylim(*chart.y_range)


def _percent(value: float, _: int) -> str:
    return f"{np.format_float_positional(100 * value, 4, fractional=False, trim='-')}%"


def _number(value: float, _: int) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:g}"
