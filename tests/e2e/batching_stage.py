"""Makes clients queue in a known order, so that their reads may share a batch.

Each request carries a token of its own, and its replies must be those of a direct connection.
"""

import collections
import itertools

from support.process import wait_until
from support.wire import SYNC, bind, describe, execute, extended, parse, query

RIDERS = 6
TOKENS = itertools.count(1000)


class Rider:
    """A client, and its twin on a direct connection."""

    def __init__(self, client, twin):
        self.client, self.twin = client, twin
        self.names = {}
        self.request = b""

    def both(self, *request):
        heard, expected = self.client.ask(*request), self.twin.ask(*request)
        assert heard == expected, f"heard {heard}, not {expected}"

    def simple(self, sql):
        return query(sql.replace("$1", str(next(TOKENS))))

    def extended(self, sql):
        return parse("", sql) + self._portal("")

    def prepared(self, sql, **options):
        if sql not in self.names:
            self.names[sql] = f"s{len(self.names)}"
            self.both(parse(self.names[sql], sql), SYNC)
        return self._portal(self.names[sql], **options)

    def binary(self, sql):
        return self.prepared(sql, result_formats=[1])

    def undescribed(self, sql):
        return extended(sql, str(next(TOKENS))) + SYNC

    def limited(self, sql):
        return self.prepared(sql, limit=1)

    def _portal(self, name, limit=0, result_formats=()):
        binding = bind(name, [str(next(TOKENS))], result_formats=result_formats)
        return binding + describe("", "P") + execute("", limit) + SYNC

    def check(self):
        heard, expected = self.client.until("Z"), self.twin.ask(self.request)
        assert heard == expected, f"heard {heard}, not {expected}"


class Stage:
    """A pool whose servers the test holds while the riders queue, in order."""

    def __init__(self, pooler, direct, stack):
        self.pooler, self._direct, self._stack = pooler, direct, stack
        self.console = stack.enter_context(pooler.endpoint("admin").connect())
        self.holders = [pooler.connect() for _ in range(pooler.settings["default_pool_size"])]
        self.riders = [self.rider() for _ in range(RIDERS)]

    def rider(self, **parameters):
        twin = self._stack.enter_context(self._direct.connect(**parameters))
        return Rider(self.pooler.connect(**parameters), twin)

    def replace_server(self, superuser):
        pid = self.holders[0].value("SELECT pg_backend_pid()")
        superuser.query(f"SELECT pg_terminate_backend({pid})")
        self.pooler.wait_until_dropped({pid})

    def show(self, what):
        return [row for row in self.console.table(f"SHOW {what}") if row["database"] == "app"]

    def counts(self):
        (row,) = self.show("BATCHING")
        return collections.Counter({k: int(v) for k, v in row.items() if v and v.isdigit()})

    def reads(self, sql, form=Rider.simple):
        return [form(rider, sql) for rider in self.riders]

    def queue(self, requests):
        for holder in self.holders:
            holder.query("BEGIN; SELECT 1")
        for place, (rider, request) in enumerate(zip(self.riders, requests, strict=True), 1):
            rider.request = request
            rider.client.send(request)
            wait_until(lambda: self.show("POOLS")[0]["cl_waiting"] == str(place), "the queue")

    def release(self):
        for holder in self.holders:
            holder.query("COMMIT")

    def start(self, requests):
        self.queue(requests)
        self.release()

    def check(self, riders=None):
        for rider in riders or self.riders:
            rider.check()

    def round(self, requests):
        """Returns what it adds to SHOW BATCHING."""
        before = self.counts()
        self.start(requests)
        self.check()
        return self.counts() - before

    def train(self, make_requests, least=RIDERS):
        """Until one round has this many of its reads batched."""
        wait_until(lambda: self.round(make_requests())["batched_reads"] >= least, "a full batch")

    def provoke(self, counter, make_requests, attempt, by=1):
        """Trains, then attempts; again until an attempt has raised the counter by this much."""

        def once():
            self.train(make_requests)
            before = self.counts()
            attempt()
            return (self.counts() - before)[counter] >= by

        wait_until(once, counter)
