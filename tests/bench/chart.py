"""The chart: pgsluice's advantage over PgBouncer in rate and in CPU, gains and losses alike.

The SVG refers to nothing outside itself. It paints its own background, so it is readable on any
page, and follows the reader's light or dark scheme.
"""

import textwrap
from collections.abc import Iterator
from html import escape
from statistics import median
from typing import NamedTuple

from . import metrics
from .report import number
from .results import Outcome, Results

WIDTH = 900
MARGIN = 20
TOP = 100
ROW_HEIGHT = 20
NOTE_HEIGHT = 16
NOTE_COLUMNS = 135
BAR_WIDTH = 150
FIGURES_END = 365  # from the left of a panel
LONGEST_RATIO = 4  # a bar ends here; its label does not

STYLE = """
text { font: 12px system-ui, Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 17px } .title, .heading { font-weight: bold }
.note, .figures { font-size: 11px; fill: #59636e } .figures { text-anchor: end }
.page { fill: #ffffff } .stripe { fill: #f3f5f7 } line { stroke: #59636e }
.gain { fill: #2f81f7 } .loss { fill: #e0701a } .level { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note, .figures { fill: #9ea7b3 } line { stroke: #9ea7b3 }
  .page { fill: #0d1117 } .stripe { fill: #171d26 }
}
"""


class Panel(NamedTuple):
    left: int
    heading: str
    units: dict[str, str]  # by metric; a workload has at most one of them


PANELS = [
    Panel(135, "Rate: times as high", {metrics.RATE: "/s", metrics.THROUGHPUT: " MB/s"}),
    Panel(515, "Pooler CPU: times less",
          {metrics.CPU_PER_TRANSACTION: " µs", metrics.CPU_PER_GB: " ms/GB"}),
]


def text(x: float, y: float, content: str, style: str = "label") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    return (f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" rx="2" '
            f'class="{style}"/>')


def opening(title: str, height: int, style: str = "") -> Iterator[str]:
    yield (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
           f'viewBox="0 0 {WIDTH} {height}" role="img">')
    yield f"<title>{escape(title)}</title><style>{STYLE}{style}</style>"
    yield box(0, 0, WIDTH, height, "page")
    yield text(MARGIN, 30, title, "title")


def length(ratio: float) -> float:
    return min(ratio, LONGEST_RATIO) / LONGEST_RATIO * BAR_WIDTH


def bar(panel: Panel, top: int, outcome: Outcome, peer: str) -> Iterator[str]:
    for metric, unit in panel.units.items():
        if advantage := outcome.advantage(peer, metric):
            style = "level" if advantage.overlap else "gain" if advantage.ratio > 1 else "loss"
            ours, theirs = (number(median(outcome.values(name, metric)))
                            for name in (outcome.subject, peer))
            yield box(panel.left, top + 4, length(advantage.ratio), ROW_HEIGHT - 8, style)
            yield text(panel.left + length(max(advantage.ratio, 1)) + 5, top + 14, str(advantage))
            yield text(panel.left + FIGURES_END, top + 14, f"{ours} vs {theirs}{unit}", "figures")


def row(index: int, outcome: Outcome, peer: str) -> list[str]:
    """Empty for a workload that has nothing to draw."""
    top = TOP + index * ROW_HEIGHT
    marks = [mark for panel in PANELS for mark in bar(panel, top, outcome, peer)]
    if outcome.subject in outcome.failed:
        marks = [text(PANELS[0].left + length(1) + 5, top + 14, "pgsluice failed")]
    stripe = [box(MARGIN / 2, top, WIDTH - MARGIN, ROW_HEIGHT, "stripe")] * (index % 2 == 0)
    return [*stripe, text(MARGIN, top + 14, outcome.name), *marks] if marks else []


def frame(panel: Panel, bottom: int) -> Iterator[str]:
    level = panel.left + length(1)
    yield text(panel.left, TOP - 24, panel.heading, "heading")
    yield text(level - 6, TOP - 7, "1x", "note")
    yield f'<line x1="{level}" x2="{level}" y1="{TOP - 3}" y2="{bottom}"/>'


def draw(results: Results) -> str:
    rows: list[list[str]] = []
    for outcome in results.outcomes:
        if marks := row(len(rows), outcome, results.peer):
            rows.append(marks)
    bottom = TOP + len(rows) * ROW_HEIGHT
    notes = textwrap.wrap(". ".join(results.setup) + ".", NOTE_COLUMNS)
    height = bottom + len(notes) * NOTE_HEIGHT + 24
    title = f"pgsluice against {results.peer}"
    return "\n".join([
        *opening(title, height),
        text(MARGIN, 49, "Medians. Past the 1x line, pgsluice is ahead. Grey and ~ mark rounds "
             f"whose ranges overlap. Bars stop at {LONGEST_RATIO}x.", "note"),
        *(mark for marks in rows for mark in marks),
        *(mark for panel in PANELS for mark in frame(panel, bottom)),
        *(text(MARGIN, bottom + 24 + i * NOTE_HEIGHT, note, "note")
          for i, note in enumerate(notes)),
        "</svg>\n",
    ])
