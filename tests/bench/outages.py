"""Restarts, failovers and dropped links under a checked load, on servers of their own."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

from support import sample
from support.checked_load import IN_FLIGHT, TRANSACTION, WRITE, CheckedLoad, Report
from support.network import FAR, Network
from support.pooler import Pooler
from support.postgres import Postgres
from support.standby import Standby, entry_for, new_primary

from . import metrics
from .loads import Round
from .metrics import Figures

POOL_SIZE = 10
OUTAGE = 1.0  # seconds, in which the retries reach their longest pause


@contextlib.contextmanager
def loaded(this: Round, entry: str, clients: int, **settings: object) -> Iterator[CheckedLoad]:
    assert this.target.pooler
    settings = {**this.target.pooler.settings, "default_pool_size": POOL_SIZE, **settings}
    with (
        Pooler(this.target.pooler.binary, {sample.DATABASE: entry},
               {sample.USER: sample.PASSWORD}, settings) as pooler,
        CheckedLoad(sample.endpoint(pooler), clients=clients // 2, silent=clients // 2,
                    rate=2000, prepared=True, sets=True) as load,
    ):
        load.wait_for_progress()
        yield load
        load.wait_for_progress()


def a_primary() -> contextlib.AbstractContextManager[Postgres]:
    return new_primary(sample.USER, sample.PASSWORD, sample.DATABASE)


def harm(report: Report, gone: float) -> Figures:
    """A request that was sent once the server had gone cannot have been in flight."""
    in_flight = [each for each in report.failed(IN_FLIGHT) if each.sent < gone]
    return {
        metrics.FAILED_IN_FLIGHT: len(in_flight),
        metrics.FAILED_OTHERS: len(report.failures) - len(in_flight),
        metrics.COMMITS_CHECKED: len(report.committed),
    }


def ready_at(server: Postgres) -> float:
    """When it last logged that it takes writes. Asking it would be later by a login."""
    line = server.log.rpartition(" LOG:  database system is ready to accept connections")[0]
    return float(line.rpartition("\n")[2]) - time.time() + time.monotonic()


def writes_resume_ms(report: Report, since: float) -> float:
    return report.first_answer_after(since, WRITE, TRANSACTION) * 1e3


def stamp_log(server: Postgres) -> None:
    server.settings["log_line_prefix"] = "%n "
    server.restart()


@dataclass(frozen=True)
class Restart:
    clients: int
    how: int  # the signal that stops PostgreSQL

    def measure(self, this: Round) -> Figures:
        with a_primary() as primary:
            stamp_log(primary)
            with loaded(this, entry_for(primary), self.clients) as load:
                primary.stop(self.how)
                gone = time.monotonic()
                time.sleep(OUTAGE)
                primary.start()
            load.report.check(sample.endpoint(primary))
            return {metrics.RESUMED: writes_resume_ms(load.report, ready_at(primary)),
                    **harm(load.report, gone)}


@dataclass(frozen=True)
class Failover:
    clients: int

    def measure(self, this: Round) -> Figures:
        with a_primary() as primary:
            stamp_log(primary)
            with Standby(primary) as standby:
                standby.make_synchronous()
                entry = entry_for(primary, standby, target_session_attrs="read-write")
                with loaded(this, entry, self.clients) as load:
                    primary.stop(signal.SIGQUIT)
                    gone = time.monotonic()
                    time.sleep(OUTAGE)
                    standby.promote()
                load.report.check(sample.endpoint(standby))
                return {metrics.RESUMED: writes_resume_ms(load.report, ready_at(standby)),
                        **harm(load.report, gone)}


@dataclass(frozen=True)
class DroppedLink:
    """The standby is promoted at once, so writes resume when the silence is noticed."""

    clients: int
    timeout: int

    def measure(self, this: Round) -> Figures:
        with contextlib.ExitStack() as stack:
            try:
                network = stack.enter_context(Network())
            except OSError:
                print("  No network namespace can be made, so this is left out.")
                return {}
            with network.far.entered():
                primary = stack.enter_context(a_primary())
                primary.settings["listen_addresses"] = FAR
                primary.restart()
            standby = stack.enter_context(Standby(primary, {"listen_addresses": "127.0.0.1"}))
            standby.make_synchronous()
            entry = (f"host={FAR},127.0.0.1 port={primary.port},{standby.port}"
                     " target_session_attrs=read-write")
            with loaded(this, entry, self.clients, server_silence_timeout=self.timeout) as load:
                dropped = time.monotonic()
                network.drop()
                standby.promote()
                promoted = time.monotonic()
            report = load.report
            report.check(sample.endpoint(standby))
        return {
            metrics.NOTICED: (max(each.ended for each in report.failures) - dropped) * 1e3,
            metrics.RESUMED: writes_resume_ms(report, promoted) + (promoted - dropped) * 1e3,
            **harm(report, report.failures[0].ended),
        }
