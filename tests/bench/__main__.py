"""Runs pgsluice and its peers in alternating rounds, and compares them."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from support import sample
from support.client import ServerError

from . import chart, metrics, report, timeline
from .contenders import Contender, Direct, IniPooler, Odyssey, dotted, version_of
from .loads import Round
from .metrics import Figures
from .results import Outcome, Results
from .scripts import SCALE
from .stage import Stage, set_stage
from .workloads import ROUNDS, WORKLOADS, Workload

# How a contender's failure reaches us. The helpers that run client programs exit.
FAILURES = (SystemExit, ServerError, OSError, EOFError, AssertionError, RuntimeError)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name.strip(), value.strip()


def executable(text: str) -> str:
    if path := shutil.which(os.path.expanduser(text)):
        return os.path.abspath(path)
    raise argparse.ArgumentTypeError(f"{text} is not an executable file")


def workload(name: str) -> Workload:
    for row in WORKLOADS:
        if row.name == name:
            return row
    raise argparse.ArgumentTypeError(
        f"{name} is not one of {', '.join(row.name for row in WORKLOADS)}")


def saved_results(path: str) -> Results:
    try:
        return Results.load(Path(path))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{path} is not a benchmark's JSON: {error}") from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="workloads:\n" + "\n".join(f"  {row.name:16}{row.summary}" for row in WORKLOADS))
    add = parser.add_argument
    add("workloads", metavar="WORKLOAD", nargs="*", type=workload, default=WORKLOADS,
        help="default: all")
    add("--rounds", type=positive, help=f"for each pooler (default: up to {ROUNDS})")
    add("--seconds", type=positive, default=2, help="measured in a round (default: %(default)s)")
    add("--pgsluice", metavar="PATH", default=os.environ.get("PGSLUICE", "build/pgsluice"),
        help="default: %(default)s")
    add("--peer", metavar="PATH", default="/usr/sbin/pgbouncer",
        help="PgBouncer (default: %(default)s)")
    add("--odyssey", metavar="PATH", help="measure Odyssey too")
    add("--relay", metavar="PATH", default="build/tests/bench/delay",
        help="the delaying relay (default: %(default)s)")
    add("--callers", metavar="PATH", default="build/tests/bench/callers",
        help="the open-loop load generator (default: %(default)s)")
    add("--no-direct", action="store_true", help="leave out the round without a pooler")
    add("--set", metavar="NAME=VALUE", type=setting, action="append", default=[],
        help="a setting for pgsluice alone, such as workers=2")
    add("--versus", metavar="NAME=VALUE", type=setting, action="append", default=[],
        help="one more pgsluice, with this setting, such as read_batching=off")
    add("--output", metavar="DIRECTORY", type=Path, default="build",
        help="for bench.json and the charts (default: %(default)s)")
    add("--load", metavar="JSON", type=saved_results,
        help="run nothing; report and draw saved results")
    return parser.parse_intermixed_args()


def describe(stage: Stage, ours: IniPooler, options: argparse.Namespace) -> list[str]:
    """Names the number of workers too, since pgsluice's default follows the machine."""
    with sample.pooler(ours.binary, stage.postgres, ours.settings) as pooler:
        config = {row["key"]: row["value"] for row in pooler.console("SHOW CONFIG")}
    shown: dict[str, object] = {"workers": config.get("workers", 1), **ours.settings}
    ((version,),) = stage.postgres.sql("SHOW server_version")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return [
        "pgsluice with " + ", ".join(f"{name} = {value}" for name, value in shown.items()),
        f"PostgreSQL {version}, pgbench scale {SCALE}, fsync off; transaction mode, "
        f"pool of {sample.POOL_SIZE}",
        f"Client, pooler and server share {len(os.sched_getaffinity(0))} cores of "
        f"{models[0] if models else os.uname().machine} over loopback TCP; "
        f"load average {os.getloadavg()[0]:.1f}",
        f"Rounds: {options.rounds or f'up to {ROUNDS}'} of {options.seconds} s for each pooler",
    ]


def run_round(stage: Stage, row: Workload, contender: Contender, seconds: int) -> Figures:
    tls = stage.authority.client() if row.tls else None
    with (
        stage.server_port(row.round_trip_us) as port,
        contender.serve(stage, row, port) as target,
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
    ):
        try:
            figures = row.load.measure(
                Round(stage.postgres, target, seconds, Path(directory), tls, stage.callers))
        except FAILURES as error:
            log = target.pooler.log[-1000:] if target.pooler else ""
            raise RuntimeError(f"{error}\n{log}") from error
    return {metric: value for metric, value in figures.items()
            if target.pooler or metric not in metrics.OF_THE_POOLER}


def run_workload(
    stage: Stage, row: Workload, contenders: list[Contender], options: argparse.Namespace
) -> Outcome:
    """In the order A B B A, so that neither a drift nor going first favours one.

    The direct connection is there for scale, and has one round, after the others.
    """
    outcome = Outcome(row.name, row.summary, contenders[0].name)
    turns = [each for number in range(options.rounds or row.rounds)
             for each in (reversed(contenders) if number % 2 else contenders)]
    if not options.no_direct:
        turns.append(Direct())
    for contender in turns:
        if objection := contender.objection(row):
            outcome.skipped[contender.name] = objection
        elif contender.name not in outcome.failed:
            try:
                figures = run_round(stage, row, contender, options.seconds)
                outcome.rounds.setdefault(contender.name, []).append(figures)
            except FAILURES as error:
                outcome.failed[contender.name] = str(error)
                outcome.rounds.pop(contender.name, None)
    return outcome


def find_peers(options: argparse.Namespace) -> list[IniPooler]:
    """PgBouncer comes first."""
    version = version_of("PgBouncer", binary := executable(options.peer))
    peers = [IniPooler(f"PgBouncer {dotted(version)}", binary, {}, version)]
    if options.odyssey:
        version = version_of("Odyssey", binary := executable(options.odyssey))
        peers.append(Odyssey(f"Odyssey {dotted(version)}", binary))
    return peers


def run(options: argparse.Namespace) -> Results:
    """Saves after each workload, so that an interrupted run keeps what it has measured."""
    sample.prepare_process()
    ours = IniPooler("pgsluice", executable(options.pgsluice), dict(options.set))
    peers = find_peers(options)
    with set_stage(executable(options.relay), executable(options.callers)) as stage:
        results = Results(describe(stage, ours, options), peers[0].name)
        print(*results.setup, report.LEGEND, sep="\n", flush=True)
        for row in options.workloads:
            variants = [*row.variants, *(dict([each]) for each in options.versus)]
            by_name = {each.name: each for each in map(ours.varied, variants)}
            field: list[Contender] = [*by_name.values(), *peers, *map(peers[0].varied, row.tunings)]
            results.outcomes.append(run_workload(stage, row, field, options))
            print(report.table(results.outcomes[-1]), flush=True)
            results.save(options.output / "bench.json")
    print(f"\nFigures: {options.output / 'bench.json'}")
    return results


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    if results := options.load:
        print(*results.setup, report.LEGEND, *map(report.table, results.outcomes), "", sep="\n")
    else:
        results = run(options)
    (options.output / "bench.svg").write_text(chart.draw(results), encoding="utf-8")
    print(f"Chart: {options.output / 'bench.svg'}")
    for outcome in results.outcomes:
        if outcome.values(outcome.subject, metrics.GOODPUT):
            plot = options.output / f"{outcome.name}.svg"
            plot.write_text(timeline.draw(outcome, results.peer), encoding="utf-8")
            print(f"Plot: {plot}")
    if failed := [outcome.name for outcome in results.outcomes if outcome.failed]:
        sys.exit(f"There were failures in: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except (argparse.ArgumentTypeError, OSError) as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted; nothing is left running.")
