"""The plot of a surge: goodput and latency over time, for pgsluice and PgBouncer."""

from collections.abc import Iterator
from statistics import median

from . import metrics
from .chart import MARGIN, WIDTH, box, opening, text
from .results import Outcome
from .surges import Surge

NOISE = 2  # in goodput, as points of capacity
LEFT = 70
PANEL_HEIGHT = 150
HEIGHT = 490
PANELS = [(90, metrics.GOODPUT, "Answered in time, % of capacity", 120),
          (295, metrics.P90, "p90 latency in ms by time of arrival, retries included", 3600)]
LINES = """
polyline { fill: none; stroke-width: 2.5 } .rule { stroke: #8c959f; stroke-width: 0.4 }
.line0 { stroke: #2f81f7 } .line1 { stroke: #e0701a }
.line2 { stroke: #8c959f; stroke-dasharray: 6 4 }
"""


def x_of(seconds: float) -> float:
    return LEFT + seconds / Surge.LASTS * (WIDTH - LEFT - MARGIN)


def polyline(points: list[tuple[float, float]], style: str) -> str:
    return f'<polyline class="{style}" points="{" ".join(f"{x:.0f},{y:.0f}" for x, y in points)}"/>'


def shown(outcome: Outcome, peer: str) -> list[str]:
    """Ours, the peer, and the peer on its best other limit: by goodput, then by latency."""
    goodputs = {name: median(outcome.values(name, metrics.GOODPUT))
                for name in outcome.rounds if name.startswith(peer + " ")}
    best = sorted((name for name in goodputs if goodputs[name] >= max(goodputs.values()) - NOISE),
                  key=lambda name: median(outcome.values(name, metrics.SURGE_P50)))
    return [name for name in (outcome.subject, peer, *best[:1]) if name in outcome.rounds]


def panels(outcome: Outcome, names: list[str]) -> Iterator[str]:
    for top, metric, heading, most in PANELS:
        bottom = top + PANEL_HEIGHT
        yield text(LEFT, top - 8, heading, "heading")
        yield box(x_of(Surge.BEGINS), top, x_of(Surge.ENDS) - x_of(Surge.BEGINS), PANEL_HEIGHT,
                  "stripe")
        for level in range(0, most + 1, most // 6):
            y = bottom - level / most * PANEL_HEIGHT
            yield polyline([(LEFT, y), (WIDTH - MARGIN, y)], "rule")
            yield text(LEFT - 8, y + 4, f"{level:,}", "figures")
        for second in range(Surge.LASTS + 1):
            yield text(x_of(second) + 8, bottom + 15, f"{second} s", "figures")
        for index, name in enumerate(names):
            samples = metrics.samples(outcome.rounds[name][0], metric)
            yield polyline([(x_of(at), bottom - min(value / most, 1) * PANEL_HEIGHT)
                            for at, value in samples], f"line{index}")


def legend(names: list[str]) -> Iterator[str]:
    for index, name in enumerate(names):
        left = LEFT + index * 200
        yield polyline([(left, 54), (left + 28, 54)], f"line{index}")
        yield text(left + 34, 58, name)


def draw(outcome: Outcome, peer: str) -> str:
    names = shown(outcome, peer)
    return "\n".join([
        *opening("Six seconds at three times capacity", HEIGHT, LINES),
        *legend(names),
        *panels(outcome, names),
        text(MARGIN, HEIGHT - 10, "The surge is shaded; before and after it the load is half of "
             "capacity. The wait limit is 1 s unless the legend gives another.", "note"),
        "</svg>\n",
    ])
