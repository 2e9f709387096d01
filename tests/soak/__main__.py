"""Runs a soak in three stretches, and exits with 1 at the first thing that is wrong.

The seed fixes the order of the faults and each client's choices, but not how they interleave.
"""

import argparse
import contextlib
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from support import sample
from support.checked_load import CheckedLoad
from support.process import wait_until

from . import faults
from .faults import Dealer, Fault
from .gauges import Gauges, descriptors_at_rest
from .journal import SILENCE, Mishap, harm_of
from .stage import Stage, set_up

# Shares of the time. Caches fill during the first, and the last replaces the process.
WARMING, STEADY, REPLACING = 0.15, 0.7, 0.15
REPORT_INTERVAL = 60


@contextlib.contextmanager
def loaded(stage: Stage) -> Iterator[None]:
    """At the end every client must be served again, and the table must hold just the commits."""
    journal = stage.journal
    with CheckedLoad(sample.endpoint(stage.pooler), clients=20, silent=20, rate=100,
                     tls_share=0.5, prepared=True, sets=True) as load:
        with journal.repeating(*(actor.step for actor in stage.actors)), stage.watched():
            yield
            for actor, before in [(each, each.progress) for each in stage.actors]:
                wait_until(lambda: actor.progress > before or journal.wrong,
                           f"{actor.name} to be served", SILENCE)
            journal.check()
            load.wait_for_progress()
    for actor in stage.actors:
        actor.leave()
    report = load.report
    for each in report.failures:
        journal.judge(Mishap(f"wire{each.client}", harm_of(each.sqlstate, each.message), each.sent,
                             each.ended, f"[{each.sqlstate}] {each.message}"))
    journal.check()
    journal.count("wire", "turns", len(report.answers))
    journal.count("commits", "acknowledged", len(report.committed))
    journal.count("commits", "rows in doubt", len(report.in_doubt) + len(journal.in_doubt))
    replace(report, committed=report.committed | journal.committed,
            in_doubt=report.in_doubt | journal.in_doubt).check(sample.endpoint(stage.postgres))
    # The next load makes the table anew.
    journal.committed.clear()
    journal.in_doubt.clear()


def stretch(stage: Stage, dice: random.Random, title: str, seconds: float, deck: Sequence[Fault],
            *steps: Callable[[], None]) -> None:
    """It lasts longer if that is needed to deal every fault."""
    print(f"{title}, for {seconds:.0f} s")
    stage.note(title)
    dealers = Dealer(stage, deck, dice), Dealer(stage, faults.BY_CONSOLE, dice)
    with loaded(stage), stage.journal.repeating(dealers[1].step, *steps):
        began = reported = time.monotonic()
        while time.monotonic() < began + seconds or any(
                dealer.dealt < len(dealer.deck) for dealer in dealers):
            dealers[0].step()
            stage.journal.check()
            if time.monotonic() > reported + REPORT_INTERVAL:
                reported = time.monotonic()
                print(f"  {reported - began:4.0f} s: {sum(each.dealt for each in dealers)} faults,"
                      f" RSS {stage.pooler.memory() >> 10:,} KiB")


def soak(stage: Stage, dice: random.Random, seconds: float) -> None:
    stretch(stage, dice, "Warming up", seconds * WARMING, faults.TO_SERVERS)
    before, gauges = descriptors_at_rest(stage), Gauges(stage.pooler)
    stretch(stage, dice, "One process", seconds * STEADY, faults.TO_SERVERS, gauges.step)
    gauges.check()
    after = descriptors_at_rest(stage)
    print(f"  Descriptors at rest, without servers: {before} before and {after} after")
    assert after <= before, "descriptors have leaked"
    for row in stage.pooler.console("SHOW BATCHING"):
        stage.journal.count("pooler", "batched reads", int(row["batched_reads"] or 0))
    stretch(stage, dice, "Upgrades and restarts", seconds * REPLACING, faults.TO_PROCESS)


def sum_up(stage: Stage) -> None:
    counts = stage.journal.counts()
    for who in sorted({who for who, _ in counts}):
        print(f"{who}:", ", ".join(f"{what.replace('_', ' ')} {count:,}" for (each, what), count
                                   in sorted(counts.items()) if each == who))
    dealt = [*faults.TO_SERVERS, *faults.TO_PROCESS, *faults.BY_CONSOLE]
    duties = {
        *(duty for actor in stage.actors for duty in actor.duties()),
        *(("faults", name) for name in [*faults.BY_CLIENTS, *(each.__name__ for each in dealt)]),
        ("commits", "refused"), ("pooler", "batched reads"),
    }
    missing = sorted(" ".join(duty) for duty in duties if not counts[duty])
    assert not missing, f"these never happened: {', '.join(missing)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--output", type=Path, required=True, help="the directory for the logs")
    options = parser.parse_args()
    sample.prepare_process()
    print(f"Soaking with SOAK_SEED={options.seed}; the logs go to {options.output}")
    dice = random.Random(options.seed)
    try:
        with set_up(Path(os.environ["PGSLUICE"]), options.output, dice) as stage:
            soak(stage, dice, options.minutes * 60)
            sum_up(stage)
    except (AssertionError, TimeoutError) as error:
        # Stopping the pooler may fail too, and must not hide why it was stopped.
        sys.exit("\n".join(f"FAILED: {each}" for each in (error.__context__, error) if each))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    print("Passed.")


if __name__ == "__main__":
    main()
