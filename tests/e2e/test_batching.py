"""Waiting reads share a server, and no client can tell.

A busy machine can stall any batch, so a test repeats until SHOW BATCHING shows what it is about.
"""

import contextlib
import itertools
import threading
import time

import pytest

from batching_stage import RIDERS, TOKENS, Rider, Stage
from support.process import PATIENCE, wait_until
from support.versions import since
from support.wire import SYNC, outline, query, rows, run

SCHEMA = """
CREATE TABLE a (k int PRIMARY KEY, v text);
INSERT INTO a VALUES (1, 'one'), (2, 'two'), (3, NULL);
CREATE TABLE b AS TABLE a;
CREATE VIEW plain AS SELECT k, upper(v) AS v FROM a;
CREATE SEQUENCE s;
CREATE FUNCTION bump() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('s') $$;
CREATE FUNCTION liar() RETURNS bigint IMMUTABLE LANGUAGE sql AS $$ SELECT bump() $$;
CREATE VIEW counter AS SELECT bump();
CREATE VIEW changing AS SELECT 0::bigint AS n;
"""
FROM_A = "SELECT $1::int, v FROM a WHERE k = 1"
FROM_B = "SELECT $1::int, v FROM b WHERE k = 2"
UNBATCHABLE = query("SELECT 1; SELECT 2")


@pytest.fixture
def make_stage(start_pooler, start_relayed, direct):
    """One worker, because a batch takes only the clients of its server's worker."""
    with contextlib.ExitStack() as stack:

        def make(tamper=None, **settings):
            stack.enter_context(direct.connect()).query(SCHEMA)
            settings = {"workers": 1, "default_pool_size": 1, "auth_type": "plain"} | settings
            pooler = start_relayed(tamper, **settings)[0] if tamper else start_pooler(**settings)
            return Stage(pooler, direct, stack)

        yield make


@pytest.fixture
def stage(make_stage):
    return make_stage()


def mixed(stage, *texts):
    """The texts in turn, and the three protocol modes."""
    forms = itertools.cycle([Rider.simple, Rider.extended, Rider.prepared])
    return [
        form(rider, sql) for rider, form, sql in zip(stage.riders, forms, itertools.cycle(texts))
    ]


def test_every_form_of_request_is_batched(stage):
    for form in "simple", "extended", "prepared", "binary", "undescribed", "limited":
        stage.train(lambda: stage.reads("SELECT $1::int, * FROM a", getattr(Rider, form)))


def test_what_orms_send_is_batched_side_by_side(stage):
    texts = [
        'SELECT $1::int, "a"."v" FROM "public"."a" LEFT JOIN b AS t1 ON (a.k = t1.k) LIMIT 21',
        "SELECT $1::int, COUNT(*) AS __count, max(v), coalesce(sum(k), 0) FROM a",
        "SELECT $1::int, v FROM a WHERE k IN (1, 2, 3) ORDER BY k DESC",
        "/* controller='shop' */ select $1::int, v from a where v like 'o%'; -- end",
        "SELECT $1::int, v FROM plain",
        "WITH c AS (SELECT k FROM b) SELECT $1::int FROM c WHERE k = ANY('{7}') OR now() IS NULL",
    ]
    for turn in range(3):
        stage.train(lambda: mixed(stage, *texts[turn:], *texts[:turn]))


def test_in_lists_of_any_length_are_one_shape(stage):
    lengths = itertools.count(2)

    def requests():
        lists = (",".join(map(str, range(next(lengths)))) for _ in stage.riders)
        return [query(f"SELECT {next(TOKENS)}, v FROM a WHERE k IN ({keys})") for keys in lists]

    stage.train(requests)
    assert len(stage.show("SHAPES")) == 1


def test_sharing_a_parse_changes_no_result_and_causes_no_error(stage):
    stage.riders += [stage.rider(), stage.rider()]  # enough for a generic plan
    for sql in (
        "SELECT (k = 1), count(*) FROM a GROUP BY GROUPING SETS (k, (k = 1)) ORDER BY 1, 2",
        "SELECT k = 1, count(*) FROM a GROUP BY k = 1 ORDER BY 1",
        "SELECT DISTINCT (k = 1) FROM a ORDER BY (k = 1)",
        "SELECT * FROM a FULL JOIN b ON 1 = 1 ORDER BY 1, 3",
        """SELECT ('a' < 'B'), (v::name < 'P'), (v COLLATE "C" < 'P'), (v::char(5) = 'one '),
           (v::varchar(2) = 'onx'), (k::numeric(3, 1) = '1.04'), (k::oid = 4294967295),
           (ARRAY[k] = '{1}'), (v = 'é') FROM a ORDER BY k""",
    ):
        stage.train(lambda: stage.reads(sql), len(stage.riders))
    assert not stage.counts()["evacuated_error"]


@pytest.mark.parametrize("bad", ["1and", "'x' and"])
def test_sharing_a_parse_hides_no_error(stage, bad):
    sql = "SELECT v FROM a WHERE k = {} true"

    def requests():
        return stage.reads(sql.format("1 and"))

    stage.train(requests)
    stage.round([*requests()[1:], query(sql.format(bad))])


def test_clients_that_differ_only_in_application_name_share_a_batch(stage):
    stage.riders = [stage.rider(application_name=f"pod-{n}") for n in range(RIDERS)]
    stage.train(lambda: mixed(stage, FROM_A))
    for source in (
        "current_setting('application_name')",
        "setting FROM pg_settings WHERE name = 'application_name'",
        "application_name FROM pg_stat_activity WHERE state = 'active' AND usename = 'app'",
    ):
        for _ in range(3):
            stage.start(stage.reads(f"SELECT $1, {source}"))
            names = [rows(rider.client.until("Z"))[0][1] for rider in stage.riders]
            assert names == [f"pod-{n}" for n in range(RIDERS)]


def test_a_policy_on_application_name_is_applied_to_each_client(stage):
    stage.holders[0].query(
        """ALTER TABLE b ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY p ON b USING (v = current_setting('application_name'))"""
    )
    stage.riders = [stage.rider(application_name=name) for name in ["one", "two"] * (RIDERS // 2)]
    for _ in range(3):
        assert not stage.round(mixed(stage, "SELECT $1::int, v FROM b"))


@pytest.mark.parametrize(
    "name, value, when",
    [("timezone", "Asia/Tokyo", "at login"), ("search_path", "tenant", "later")],
)
def test_different_settings_never_mix(stage, name, value, when):
    stage.holders[0].query("CREATE SCHEMA tenant; CREATE TABLE tenant.a AS SELECT 1 k, text 't' v")
    for n in range(1, RIDERS, 2):
        if when == "later":
            stage.riders[n].both(query(f"SET {name} = '{value}'"))
        else:
            stage.riders[n] = stage.rider(**{name: value})
    sql = "SELECT $1::int, v, timestamptz '2020-01-01 00:00+00' FROM a WHERE k = 1"

    # The first of the other kind runs alone, and so gives the server its settings.
    stage.train(lambda: mixed(stage, sql), RIDERS - 1)


def test_riders_with_their_own_custom_settings_share_a_batch_and_leave_none(stage):
    stage.holders[0].query("CREATE EXTENSION pg_trgm")
    for n, rider in enumerate(stage.riders):
        if n % 3:
            rider.both(query(f"SET pg_trgm.similarity_threshold = {n % 3 - 1}.0"))
        rider.both(query(f"SET app.tenant = {n}"))
    sql = "SELECT $1::int, v % 'ones', v % 'x' FROM a WHERE k = 1"
    stage.train(lambda: mixed(stage, sql))
    stage.train(lambda: stage.reads(sql))
    for rider in stage.riders:
        rider.both(query("SHOW app.tenant"))
    assert stage.holders[0].value("SHOW pg_trgm.similarity_threshold") == "0.3"


@pytest.mark.parametrize("name", ["'app.tenant'", "'app.tenant', true"])
def test_each_tenant_in_a_batch_sees_only_its_own_rows(stage, name):
    stage.holders[0].query(
        f"""ALTER TABLE b ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            CREATE POLICY p ON b USING (k::text = current_setting({name}))"""
    )
    for n, rider in enumerate(stage.riders):
        rider.both(query(f"SET app.tenant = {n % 3 + 1}"))
    stage.riders[3].both(query("RESET app.tenant"))
    stage.train(lambda: mixed(stage, "SELECT $1::int, k, v FROM b"))
    stage.train(lambda: stage.reads("SELECT $1::int, k, v FROM b"))


def test_a_rider_with_no_value_of_its_own_has_its_databases_default(stage, superuser):
    superuser.query("ALTER DATABASE app SET app.tenant = 3")
    try:
        stage.replace_server(superuser)
        stage.holders[0].query("CREATE VIEW mine AS SELECT current_setting('app.tenant')")
        options = ["", "-c app.tenant=1", "-c App.Tenant=2"] * (RIDERS // 3)
        stage.riders = [stage.rider(options=option) for option in options]
        stage.train(lambda: mixed(stage, "SELECT $1::int, * FROM mine"))
    finally:
        superuser.query("ALTER DATABASE app RESET app.tenant")


@since(18)
def test_a_literal_is_read_under_its_own_riders_extension_settings(stage):
    stage.holders[0].query("CREATE EXTENSION isn")
    sql = "SELECT $1::int, isbn '0-393-04002-0'"
    for rider in stage.riders:
        rider.both(query("SET isn.weak = on"))

    def reads():
        return stage.reads(sql, Rider.extended)

    def with_one_strict_rider():
        stage.riders[-1].both(query("SET isn.weak = off"))
        stage.round(reads())
        stage.riders[-1].both(query("SET isn.weak = on"))

    stage.provoke("evacuated_error", reads, with_one_strict_rider)


def test_a_batched_read_sees_its_clients_last_write(stage):
    for rider in stage.riders:
        rider.both(query("SET default_transaction_isolation = 'repeatable read'"))

    def write_then_read():
        for k, rider in enumerate(stage.riders):
            rider.client.query(f"INSERT INTO b VALUES ({k}, '{next(TOKENS)}')")
        return mixed(stage, "SELECT $1::int, max(v), count(*) FROM b WHERE v < 'a'")

    stage.train(write_then_read, RIDERS - 1)


def test_the_unnamed_statement_is_left_as_a_direct_connection_leaves_it(stage):
    stage.train(lambda: [r.undescribed(f"{FROM_A} + {n % 2}") for n, r in enumerate(stage.riders)])
    for rider in stage.riders:
        rider.both(run("", "7"), SYNC)
    stage.train(lambda: stage.reads(FROM_A))
    for rider in stage.riders:
        assert rider.client.outline(run("", "7"), SYNC) == "E:26000 Z:I"


def test_more_statements_than_a_server_keeps_can_share_a_batch(make_stage):
    stage = make_stage(max_prepared_statements=2)
    for _ in range(3):
        stage.train(lambda: [r.prepared(f"{FROM_A} + {n}") for n, r in enumerate(stage.riders)])
    assert int(stage.holders[0].value("SELECT count(*) FROM pg_prepared_statements")) <= 2


@pytest.mark.parametrize("server", ["same", "new"])
def test_a_stale_prepared_statement_fails_as_it_would_alone(stage, superuser, server):
    versions = itertools.count()

    def requests():
        return stage.reads(f"SELECT $1::int, * FROM b -- {version}", Rider.prepared)

    def attempt():
        nonlocal version
        stale = requests()[2]
        superuser.query(f"ALTER TABLE b ADD c{version} int")
        version = next(versions)
        if server == "new":
            stage.replace_server(superuser)
        fresh = requests()
        stage.start([*fresh[:2], stale, *fresh[3:]])
        assert outline(stage.riders[2].client.until("Z")) == "E:0A000 Z:I"
        stage.check(stage.riders[:2] + stage.riders[3:])

    version = next(versions)
    stage.provoke("evacuated_error", requests, attempt)


@pytest.mark.parametrize("source", ["nextval('s')", "bump()", "liar()", "* FROM counter"])
def test_a_select_with_effects_runs_alone_and_once(stage, source):
    values = []
    for _ in range(3):
        stage.start(stage.reads(f"SELECT $1, {source}"))
        values += [int(rows(rider.client.until("Z"))[0][1]) for rider in stage.riders]
    assert values == list(range(1, 3 * RIDERS + 1))
    (row,) = stage.show("BATCHING")
    assert row["batches"] == "0" and row["busiest_unbatched"].startswith("select") and row["reason"]


def test_an_effect_that_the_pooler_has_not_heard_of_happens_once(stage, superuser):
    sql = "SELECT $1::int, n FROM changing"

    def requests():
        superuser.query("CREATE OR REPLACE VIEW changing AS SELECT 0::bigint AS n")
        return stage.reads(sql)

    def attempt():
        stage.queue(stage.reads(sql))
        superuser.query("CREATE OR REPLACE VIEW changing AS SELECT nextval('s') AS n")
        superuser.query("SELECT setval('s', 1, false)")
        stage.release()
        values = [int(rows(rider.client.until("Z"))[0][1]) for rider in stage.riders]
        assert values == list(range(1, RIDERS + 1))

    stage.provoke("evacuated_error", requests, attempt)


def test_state_made_by_ddl_that_a_batch_waited_for_stays_with_each_rider(make_stage, superuser):
    is_committed = threading.Event()

    def hold_until_committed(data):
        if b"residue" in data:
            is_committed.wait(PATIENCE)
        return [data]

    stage = make_stage(hold_until_committed, default_pool_size=2)
    author, other = stage.holders
    sql = "SELECT $1::int, x FROM altered"
    state = "SELECT coalesce(current_setting('app.x', true), '')"

    def requests():
        return stage.reads(sql)

    def attempt():
        is_committed.clear()
        stage.queue(requests())
        author.query(f"""CREATE OR REPLACE VIEW altered AS
                         SELECT set_config('app.x', ({state}) || 'residue', false) AS x""")
        other.query("COMMIT")
        wait_until(lambda: superuser.query("SELECT FROM pg_locks WHERE NOT granted"), "the wait")
        author.query("COMMIT")
        is_committed.set()
        stage.check()
        assert [holder.value(state) for holder in stage.holders] == ["", ""]
        for rider in stage.riders:
            rider.both(query(f"{state}; RESET app.x"))
        author.query("CREATE OR REPLACE VIEW altered AS SELECT text '' AS x")

    author.query("CREATE VIEW altered AS SELECT text '' AS x")
    stage.provoke("batches", requests, attempt)


def test_only_single_autocommit_reads_are_batched(stage):
    stage.train(lambda: stage.reads(FROM_A))
    for sql in f"{FROM_A} FOR UPDATE", f"{FROM_A}; {FROM_A}", "UPDATE b SET v = v RETURNING $1":
        for _ in range(2):
            assert not stage.round(stage.reads(sql))


def test_the_switch_turns_it_off(stage):
    stage.train(lambda: stage.reads(FROM_A))
    stage.pooler.settings["read_batching"] = "off"
    stage.pooler.reload()
    assert not stage.round(stage.reads(FROM_A))


def test_the_console_counts_batches_and_names_shapes_without_their_literals(stage):
    for _ in range(3):
        stage.train(lambda: stage.reads("SELECT $1 FROM a WHERE v = 'secret'"))
    (row,), (shape,) = stage.show("BATCHING"), stage.show("SHAPES")
    assert 2 <= float(row["mean_depth"]) <= RIDERS
    assert 3 * RIDERS <= int(shape["batched"]) <= int(row["batched_reads"]) < int(shape["queued"])
    assert "secret" not in shape["shape"] and shape["reason"] is None


@pytest.mark.parametrize("place", [0, 3, RIDERS - 1])
def test_an_error_reaches_only_its_owner(stage, place):
    sql = "SELECT $1::int / (k - {}) FROM a WHERE k = 1"

    def attempt():
        requests = mixed(stage, sql.format(0))
        requests[place] = stage.riders[place].simple(sql.format(1))
        stage.round(requests)

    stage.provoke("evacuated_error", lambda: mixed(stage, sql.format(0)), attempt)


def test_a_notice_reaches_only_its_owner(stage):
    def requests():
        return [stage.riders[0].simple(f"SELECT $1 AS {'x' * 70}"), *mixed(stage, FROM_A)[1:]]

    wait_until(lambda: stage.round(requests())["evacuated_message"], "a notice in a batch")


def test_a_read_that_turns_huge_is_whole_and_stops_being_batched(stage):
    sql = "SELECT $1::int, repeat('x', {}) FROM a"

    def attempt():
        requests = stage.reads(sql.format(1))
        requests[2] = stage.riders[2].simple(sql.format(400_000))
        stage.round(requests)

    stage.provoke("evacuated_size", lambda: stage.reads(sql.format(1)), attempt)
    assert stage.show("SHAPES")[0]["reason"]


def test_a_read_that_turns_slow_delays_no_other_and_can_be_cancelled(make_stage, backends):
    stage = make_stage(default_pool_size=2)
    sql = "SELECT $1::int, count(*) FROM (SELECT generate_series(1, {}::bigint)) AS numbers"
    slow, *others = stage.riders

    def attempt():
        stage.start([slow.simple(sql.format(10**15)), *stage.reads(sql.format(1))[1:]])
        stage.check(others)
        backends.wait_for(1, "state = 'active'")
        slow.client.cancel()
        assert outline(slow.client.until("Z")).endswith("E:57014 Z:I")

    stage.provoke("evacuated_stall", lambda: stage.reads(sql.format(1)), attempt)


def test_a_client_that_stops_reading_delays_no_other(make_stage):
    stage = make_stage(default_pool_size=2)
    sql = "SELECT $1::int, repeat('x', {}) FROM generate_series(1, {})"
    deaf, *others = stage.riders

    def attempt():
        with stage.pooler.growing_less_than(8 << 20):
            stage.start([deaf.simple(sql.format(10000, 3000)), *stage.reads(sql.format(1, 1))[1:]])
            stage.check(others)
            assert others[0].client.outline(UNBATCHABLE) == "T D:1 C T D:2 C Z:I"
        deaf.check()

    stage.provoke("evacuated_size", lambda: stage.reads(sql.format(1, 1)), attempt)


def b_among_a(stage):
    requests = mixed(stage, FROM_A)
    requests[3] = stage.riders[3].simple(FROM_B)
    return requests


def test_a_locked_table_holds_up_only_its_own_readers(make_stage, superuser):
    stage = make_stage(default_pool_size=2)

    def attempt():
        superuser.query("BEGIN; LOCK b")
        stage.start(b_among_a(stage))
        stage.check(stage.riders[:3] + stage.riders[4:])
        superuser.query("COMMIT")
        stage.riders[3].check()

    stage.provoke("evacuated_stall", lambda: b_among_a(stage), attempt)


def test_a_migration_that_locks_two_tables_never_deadlocks_with_a_batch(make_stage, superuser):
    # The batch waits first. Were its backend to look for the deadlock, it would be the loser.
    superuser.query("ALTER DATABASE app SET deadlock_timeout = '1min'")
    try:
        stage = make_stage()
    finally:
        superuser.query("ALTER DATABASE app RESET deadlock_timeout")

    def attempt():
        superuser.query("BEGIN; LOCK b")
        stage.start(b_among_a(stage))
        wait_until(lambda: superuser.query("SELECT FROM pg_locks WHERE NOT granted"), "the wait")
        superuser.query("LOCK a; COMMIT")
        stage.check()

    stage.provoke("evacuated_stall", lambda: b_among_a(stage), attempt)


class Hold:
    """A Relay's tamper that, once armed, keeps back the next rows until the block ends."""

    def __init__(self):
        self._is_armed = False
        self._reached, self._released = threading.Event(), threading.Event()

    def __call__(self, data):
        if self._is_armed and b"SELECT 1\0" in data:
            self._is_armed = False
            self._reached.set()
            self._released.wait(PATIENCE)
        return [data]

    @contextlib.contextmanager
    def in_flight(self, stage):
        stage.queue(mixed(stage, FROM_A))
        self._reached.clear()
        self._released.clear()
        self._is_armed = True
        try:
            stage.release()
            assert self._reached.wait(PATIENCE)
            yield
        finally:
            self._released.set()


def test_a_rider_that_cancels_or_vanishes_troubles_no_other(make_stage):
    hold = Hold()
    stage = make_stage(hold)

    def attempt():
        cancelled, vanished = stage.riders[2], stage.riders[3]
        with hold.in_flight(stage):
            vanished.client.reset()
            cancelled.client.cancel()
            assert outline(cancelled.client.until("Z")) == "E:57014 Z:I"
        stage.check(stage.riders[:2] + stage.riders[4:])
        cancelled.both(UNBATCHABLE)
        stage.riders[3] = stage.rider()

    # The reads of those two count only if they had been on board.
    stage.provoke("batched_reads", lambda: mixed(stage, FROM_A), attempt, by=RIDERS)


def test_riders_of_a_starved_server_run_once_more_and_alone(make_stage):
    hold = Hold()
    stage = make_stage(hold)

    def attempt():
        before = stage.counts()
        with hold.in_flight(stage):
            wait_until(lambda: int(stage.show("POOLS")[0]["cl_waiting"]), "the queue")
            held = stage.counts()
        stage.check()

        # What was held may instead have been the pooler's own read of the catalogs.
        if (held - before)["evacuated_stall"]:
            assert not stage.counts() - held

    stage.provoke("evacuated_stall", lambda: mixed(stage, FROM_A), attempt)


def test_riders_outlive_a_killed_backend(make_stage, backends):
    victims = []

    def kill_after_one_reply(data):
        if not (victims and b"BEGIN\0" in data):
            return [data]
        backends.superuser.query(f"SELECT pg_terminate_backend({victims.pop()})")
        return data.partition(b"SELECT 1\0")[:2]

    def attempt():
        pid = stage.holders[0].value("SELECT pg_backend_pid()")
        stage.queue(mixed(stage, FROM_A))
        victims.append(pid)
        stage.release()
        stage.check()
        victims.clear()

    stage = make_stage(kill_after_one_reply)
    stage.provoke("evacuated_loss", lambda: mixed(stage, FROM_A), attempt)


def test_a_batch_spoilt_by_a_notice_still_gives_way_to_a_migration(make_stage, superuser):
    superuser.query("ALTER DATABASE app SET deadlock_timeout = '1min'")
    try:
        stage = make_stage()
    finally:
        superuser.query("ALTER DATABASE app RESET deadlock_timeout")

    def requests(alias="x"):
        reads = mixed(stage, FROM_A)
        reads[0] = stage.riders[0].simple(f"SELECT $1 AS {alias}")
        reads[3] = stage.riders[3].simple(FROM_B)
        return reads

    def has_met_a_notice():
        before = stage.counts()
        stage.queue(requests("x" * 70))
        superuser.query("BEGIN; LOCK b")
        stage.release()
        wait_until(lambda: superuser.query("SELECT FROM pg_locks WHERE NOT granted"), "the wait")
        superuser.query("LOCK a; COMMIT")
        stage.check()
        return (stage.counts() - before)["evacuated_message"]

    stage.train(requests)
    for _ in range(3):
        stage.round(requests("x" * 70))
    wait_until(has_met_a_notice, "a notice in a batch")


def test_a_row_too_long_to_collect_costs_no_server_and_suspends_its_shape(stage):
    sql = "SELECT $1::int, repeat(repeat('x', {0} * 250), {0} * {0} * 14)"
    pid = stage.holders[0].value("SELECT pg_backend_pid()")

    def has_met_it_in_a_batch():
        stage.train(lambda: stage.reads(sql.format(1)))
        huge = stage.riders[0].simple(sql.format(17))
        counts = stage.round([huge, *stage.reads(sql.format(1))[1:]])
        assert stage.holders[0].value("SELECT pg_backend_pid()") == pid, counts
        return counts["evacuated_size"] + counts["evacuated_stall"]  # on a slow machine

    wait_until(has_met_it_in_a_batch, "a long row in a batch")


def test_a_slow_way_to_the_server_stops_batching(make_stage):
    is_slow = threading.Event()

    def delay(data):
        if is_slow.is_set() and b"BEGIN\0" in data:
            time.sleep(0.07)
        return [data]

    stage = make_stage(delay)
    stage.train(lambda: stage.reads(FROM_A))
    is_slow.set()
    wait_until(lambda: stage.round(stage.reads(FROM_A))["evacuated_stall"] == 1, "a stall")
    wait_until(lambda: stage.round(stage.reads(FROM_A))["batches"] == 0, "batching to stop")


def test_a_batch_does_not_make_its_riders_deferrable(stage, superuser):
    for client in [*stage.holders, *(r.client for r in stage.riders)]:
        client.query("SET default_transaction_isolation = serializable")
        client.query("SET default_transaction_deferrable = on")
    stage.train(lambda: stage.reads(FROM_A))
    superuser.query("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO b VALUES (9)")

    def is_whole_without_a_stall():
        counts = stage.round(stage.reads(FROM_A))
        return counts["batched_reads"] == RIDERS and not counts["evacuated_stall"]

    # A deferrable batch would wait for that transaction every time.
    wait_until(is_whole_without_a_stall, "a batch beside a serializable write")


def test_a_serializable_read_in_a_spoilt_batch_still_prevents_an_anomaly(stage, superuser):
    for client in [*stage.holders, *(r.client for r in stage.riders)]:
        client.query("SET default_transaction_isolation = serializable")
    sql = "SELECT $1::int / {}"

    def requests():
        report = stage.riders[0].simple("SELECT $1, a.v, b.v FROM a, b WHERE a.k = 1 AND b.k = 1")
        return [report, *stage.reads(sql.format(1))[1:]]

    # The report sees the later transaction, so the earlier one may not change what it has read.
    def attempt():
        superuser.query("BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE a")
        stage.holders[0].query("UPDATE a SET v = v")
        stage.round([*requests()[:-1], stage.riders[-1].simple(sql.format(0))])
        ending = superuser.outline(query("UPDATE b SET v = v; COMMIT"))
        superuser.query("ROLLBACK")
        assert "E:40001" in ending

    stage.provoke("evacuated_error", requests, attempt)
