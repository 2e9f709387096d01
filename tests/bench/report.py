"""The table of results: medians with their ranges, and pgsluice against each of the others."""

from statistics import median

from .metrics import AT
from .results import Outcome

LABEL_WIDTH = 20
CELL_WIDTH = 34

LEGEND = """\
Cells are median (lowest-highest), then the first column's advantage: above 1 is in its favour,
and ~ marks ranges that overlap. CPU is the pooler's alone."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(outcome: Outcome, contender: str, metric: str) -> str:
    values = outcome.values(contender, metric)
    if not values:
        return "-"
    extremes = f" ({number(min(values))}-{number(max(values))})" if len(values) > 1 else ""
    return f"{number(median(values))}{extremes}  {outcome.advantage(contender, metric) or ''}"


def line(label: str, cells: list[str], width: int) -> str:
    return (f"  {label:{LABEL_WIDTH}}" + " ".join(f"{c:{width}}" for c in cells)).rstrip()


def table(outcome: Outcome) -> str:
    names = list(outcome.rounds)
    measured = dict.fromkeys(metric for name in names for metric in outcome.rounds[name][0]
                             if AT not in metric)
    width = max([CELL_WIDTH, *map(len, names)])
    return "\n".join([
        f"\n{outcome.name}: {outcome.summary}",
        line("", names, width),
        *(line(metric, [cell(outcome, name, metric) for name in names], width)
          for metric in measured),
        *(f"  Without {name}: {why}." for name, why in outcome.skipped.items()),
        *(f"  {name} FAILED: {why}" for name, why in outcome.failed.items()),
    ])
