"""The table of results: medians with their ranges, and the first contender against the others."""

from statistics import median

from .metrics import Figures, Metric

LABEL_WIDTH = 22
CELL_WIDTH = 30


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    extremes = f" ({number(min(values))}-{number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + extremes


def advantage(metric: Metric, ours: list[float], theirs: list[float]) -> str:
    """The ratio of the medians, turned so that above 1 is in our favour."""
    above, below = (ours, theirs) if metric.more_is_better else (theirs, ours)
    if median(below) <= 0:
        return "-"
    overlap = min(ours) <= max(theirs) and min(theirs) <= max(ours)
    return f"{median(above) / median(below):.2f}x" + (" ~" if overlap else "")


def line(label: str, cells: list[str]) -> str:
    return (f"  {label:{LABEL_WIDTH}}" + "".join(f"{cell:{CELL_WIDTH}}" for cell in cells)).rstrip()


def heading(names: list[str]) -> str:
    return ("Cells are median (lowest-highest). CPU is the pooler's alone. A ratio above 1 is in "
            f"{names[0]}'s favour;\n~ marks one whose ranges overlap.\n\n"
            + line("", names + [f"against {name}" for name in names[1:]]))


def rows(results: list[list[Figures]]) -> str:
    """results holds the rounds of each contender."""
    lines = []
    for metric in results[0][0]:
        ours, *others = ([figures[metric] for figures in rounds] for rounds in results)
        lines.append(line(metric.name, [spread(values) for values in (ours, *others)]
                          + [advantage(metric, ours, theirs) for theirs in others]))
    return "\n".join(lines)
