"""Messages of any size, and peers of any speed, pass through in bounded memory."""

import contextlib
import hashlib
import itertools
import random
import resource
import select
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wire
from support.wire import COPY_DONE, SYNC, bind, copy_data, execute, parse, query, run

MB = 1 << 20
BOUND = 8 * MB
LARGE = 32 * MB


@pytest.fixture(scope="module")
def text():
    return random.Random(1).randbytes(LARGE // 2).hex()


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


@pytest.fixture
def a(pooler):
    """A client during whose test the pooler must stay within the bound."""
    client = pooler.connect()
    client.query("CREATE TABLE t (v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    with pooler.growing_less_than(BOUND):
        yield client


def test_a_large_query_streams(a, text):
    assert a.value(f"SELECT md5('{text}')") == md5(text)


@pytest.mark.parametrize("name", ["s", ""])
def test_a_large_parameter_and_a_large_row_stream(a, text, name):
    a.ask(parse(name, "SELECT $1::text"), SYNC)
    ((echo,),) = wire.rows(a.ask(run(name, text), SYNC))
    assert md5(echo) == md5(text)


def test_a_large_function_argument_streams(a, text):
    oid = int(a.value("SELECT 'md5(text)'::regprocedure::oid"))
    assert a.ask(wire.function_call(oid, text))[0].body[4:].decode() == md5(text)


def test_large_copy_messages_stream_both_ways(a, text):
    line = text.encode() + b"\n"
    assert a.outline(query("COPY t FROM STDIN"), copy_data(line), COPY_DONE) == "G C Z:I"
    assert md5(a.ask(query("COPY t TO STDOUT"))[1].body.decode()) == md5(text + "\n")


def test_a_large_stray_copy_message_is_dropped(a):
    assert a.outline(copy_data(bytes(LARGE)), query("SELECT 1")) == "T D:1 C Z:I"


def test_stray_ends_of_copy_do_not_pile_up_behind_a_request(a):
    assert a.outline(parse("", "SELECT 1"), COPY_DONE * (MB // 2), SYNC) == "1 Z:I"


@pytest.mark.parametrize("level, kind", [("NOTICE", "N"), ("EXCEPTION", "E")])
def test_a_large_notice_or_error_streams(a, level, kind):
    statement = f"RAISE {level} USING MESSAGE = repeat('x', {12 * MB})"
    replies = a.ask(query(f"DO $$BEGIN {statement}; END$$"))
    assert (replies[0].kind, len(replies[0].fields()["M"])) == (kind, 12 * MB)


@pytest.mark.parametrize("name", ["s", ""])
def test_a_statement_with_a_long_text_follows_its_client(route, text, name):
    a = route.connect()
    assert a.outline(parse(name, f"SELECT md5('{text[:2 * MB]}')"), SYNC) == "1 Z:I"
    route.displace()
    assert a.outline(run(name), SYNC) == f"2 D:{md5(text[:2 * MB])} C Z:I"


def test_a_statement_with_the_most_parameters_follows_its_client(route):
    a = route.connect()
    count = 65535
    a.ask(parse("s", f"SELECT $1 + ${count}", [23] * count), SYNC)
    route.displace()
    values = [str(n) for n in range(1, count + 1)]
    assert a.outline(bind("s", values), execute(), SYNC) == f"2 D:{count + 1} C Z:I"


def test_a_row_of_a_gigabyte_streams(start_relayed):
    def inflate(data):
        if b"inflate" not in data:
            return [data]
        row = itertools.repeat(bytes(MB), 1023)
        end = wire.message("C", b"SELECT 1\0") + wire.message("Z", b"I")
        return itertools.chain([wire.header("D", 1023 * MB)], row, [end])

    pooler, _ = start_relayed(inflate)
    a = pooler.connect()
    with pooler.growing_less_than(BOUND):
        a.send(query("SELECT 'inflate'"))
        assert a.read_header() == ("D", 1023 * MB)
        for _ in range(1023):
            a.read(MB)
        assert a.outline() == "C Z:I"


@pytest.mark.threaded
def test_a_slow_reader_holds_back_its_server_and_nobody_else(pooler, a, backends):
    a.send(query("SELECT g, repeat('x', 10000) FROM generate_series(1, 6000) g"))
    backends.wait_for(1, "wait_event = 'ClientWrite'")
    assert pooler.connect().value("SELECT 1") == "1"
    assert [int(g) for g, _ in wire.rows(a.until("Z"))] == list(range(1, 6001))


def fill(client, data):
    """Sends until the pooler stops reading, and returns the rest."""
    rest = memoryview(data)
    while rest and select.select([], [client.socket], [], 0.2)[1]:
        rest = rest[client.socket.send(rest[:MB]):]
    return rest


@pytest.mark.threaded
def test_a_busy_server_holds_back_its_client(a, superuser, backends):
    superuser.query("BEGIN; LOCK t")
    rest = fill(a, query("COPY t FROM STDIN") + copy_data(b"x" * 999 + b"\n") * 60000 + COPY_DONE)
    assert rest
    superuser.query("COMMIT")
    assert a.ask(rest)[1] == ("C", b"COPY 60000\0")


@pytest.mark.threaded
def test_a_queued_client_is_held_back(pooler, a):
    holders = [pooler.hold_server(), pooler.hold_server()]
    rest = fill(a, query(f"SELECT 1 -- {'x' * 100000}") * 600)
    assert rest
    holders[0].query("COMMIT")
    assert a.outline(rest, ready=600) == " ".join(["T D:1 C Z:I"] * 600)


@pytest.mark.threaded
def test_a_long_pipeline_flows_both_ways_at_once(a):
    count, padding = 20000, "x" * 1000
    a.ask(parse("s", "SELECT $1::int, $2::text"), SYNC)
    rest = fill(a, b"".join(run("s", str(n), padding) + SYNC for n in range(count)))
    with ThreadPoolExecutor() as threads:
        threads.submit(a.send, rest)
        assert [int(n) for n, _ in wire.rows(a.until("Z", count))] == list(range(count))


def test_ten_thousand_idle_clients_cost_under_1000_bytes_each(make_pooler):
    count = 10000
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    pooler = make_pooler(auth_type="trust", max_client_conn=count + 10, log_connections=0)
    if pooler.is_sanitized or most_files < count + 500:
        pytest.skip("needs a plain build and a descriptor limit above 10,500")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    pooler.start()
    pooler.connect().query("SELECT 1")
    before = pooler.memory()
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            client = pooler.app().connect(application_name="idle")
            # A reset leaves no port in TIME_WAIT.
            stack.callback(client.reset)
            client.query("SELECT 1")
        assert (pooler.memory() - before) / count < 1000


def test_a_pipeline_of_long_texts_is_not_kept(pooler):
    a = pooler.connect()
    request = wire.extended(f"SET LOCAL work_mem = 999 /*{'x' * MB}*/")
    a.query("BEGIN")
    with pooler.growing_less_than(32 * MB):
        for _ in range(64):
            a.send(request)
        assert a.outline(SYNC).endswith("C Z:T")


def test_the_texts_kept_of_named_statements_have_a_limit(pooler):
    a = pooler.connect()
    requests = (parse(f"s{n}", f"SELECT {n} /*{'x' * 3 * MB}*/") for n in range(44))
    with pooler.growing_less_than(112 * MB):
        for request in requests:
            a.ask(request, SYNC)
    assert a.outline(run("s0"), SYNC) == "2 D:0 C Z:I"


@pytest.mark.parametrize("how", ["DEALLOCATE {}", "DEALLOCATE ALL", "Close"])
def test_a_transaction_keeps_no_text_of_what_it_has_deallocated(pooler, how):
    a = pooler.connect()
    a.query("BEGIN")
    with pooler.growing_less_than(24 * MB):
        for name in (f"s{n}" for n in range(40)):
            a.query(f"PREPARE {name} AS SELECT /*{'x' * MB}*/ 1")
            a.ask(wire.close(name) + SYNC if how == "Close" else query(how.format(name)))


def test_describes_answered_from_memory_wait_for_their_reader(pooler):
    a = pooler.connect()
    a.ask(parse("s", "DO 'BEGIN END'", [23] * 60000), SYNC)
    with pooler.growing_less_than(32 * MB):
        a.send(wire.describe("s") * 1000, SYNC)
        a.until("t")
