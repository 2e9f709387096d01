"""The figures of a run, what is derived from them, and their JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .metrics import MORE_IS_BETTER, Figures


class Advantage(NamedTuple):
    ratio: float  # of the medians, turned so that above 1 is in our favour
    overlap: bool  # of the ranges

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x" + " ~" * self.overlap


@dataclass
class Outcome:
    """Of one workload. The dictionaries go by contender."""

    name: str
    summary: str
    subject: str  # the pgsluice that the others are compared with
    rounds: dict[str, list[Figures]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def values(self, contender: str, metric: str) -> list[float]:
        return [each[metric] for each in self.rounds.get(contender, []) if metric in each]

    def advantage(self, other: str, metric: str) -> Advantage | None:
        ours, theirs = self.values(self.subject, metric), self.values(other, metric)
        above, below = (ours, theirs) if metric in MORE_IS_BETTER else (theirs, ours)
        if other == self.subject or not above or not below or median(below) <= 0:
            return None
        return Advantage(median(above) / median(below),
                         min(ours) <= max(theirs) and min(theirs) <= max(ours))


@dataclass
class Results:
    setup: list[str]  # versions, hardware and rounds, as sentences
    peer: str  # PgBouncer's name among the contenders
    outcomes: list[Outcome] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_bytes())
        return cls(saved["setup"], saved["peer"], [Outcome(**each) for each in saved["outcomes"]])
