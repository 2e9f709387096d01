"""Random programs get the same replies through the pooler as on connections of their own.

PGSLUICE_SEEDS=7 or PGSLUICE_SEEDS=100-199 chooses other seeds, and PGSLUICE_STEPS the number
of messages in each program. The seed fixes the programs and the cuts, but not how the clients
interleave.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import programs as p
from support import session_programs as s
from support.dialogue import Difference, Recorder, cut, replay

pytestmark = pytest.mark.threaded

FIRST, _, LAST = os.environ.get("PGSLUICE_SEEDS", "1-2").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
STEPS = int(os.environ.get("PGSLUICE_STEPS", 500))

# Each client's startup parameters. Some are alike, so that they can share statements.
CLIENTS = [
    {},
    {},
    {},
    {"application_name": "fourth", "TimeZone": "Asia/Tokyo"},
    {"application_name": "fifth", "DateStyle": "German"},
]

# The narrow mixes say which feature broke, and reach its corners sooner.
MIXES = {
    "simple": [p.BASICS, p.FUNCTION_CALLS],
    "extended": [p.BASICS, p.EXTENDED],
    "named": [p.BASICS, p.EXTENDED, p.NAMED],
    "unnamed": [p.BASICS, p.EXTENDED, p.UNNAMED_ACROSS_SYNCS],
    "misuse": [p.BASICS, p.NAMED, p.MISUSE],
    "sql-names": [p.BASICS, p.NAMED, p.NAMES_IN_SQL],
    "schema": [p.BASICS, p.NAMED, p.SCHEMA_CHANGES],
    "copy": [p.BASICS, p.EXTENDED, p.COPY],
}
MIXES["all"] = [feature for feature in vars(p).values() if isinstance(feature, p.Feature)]

SESSION_CLIENTS = [
    {},
    {},
    {"options": "-c work_mem=3MB -c app.tenant=third", "client_encoding": "UTF8"},
    {"application_name": "fourth", "TimeZone": "Asia/Tokyo", "search_path": "public, app"},
    {"application_name": "fifth", "DateStyle": "German", "app.tenant": "fifth"},
]
PINS = [s.TEMP_OBJECTS, s.ADVISORY_LOCKS, s.HELD_CURSORS]
SESSION_MIXES = {
    "settings": [s.CLEAN_UP, s.SETTINGS, s.IDENTITIES],
    "encodings": [s.CLEAN_UP, s.SETTINGS, s.ENCODINGS],
    "pins": [s.CLEAN_UP, *PINS],
    "sql-prepare": [s.CLEAN_UP, s.SQL_PREPARE, p.NAMES_IN_SQL, p.NAMED, s.SETTINGS],
    "channels": [s.CLEAN_UP, s.CHANNELS],
    "hidden": [s.CLEAN_UP, s.HIDDEN_STATE, *PINS],
    "all": [
        *[s.CLEAN_UP, s.SETTINGS, s.IDENTITIES, s.SQL_PREPARE, s.HIDDEN_STATE, *PINS],
        *[p.NAMED, p.NAMES_IN_SQL, p.UNNAMED_ACROSS_SYNCS, s.CHANNELS, s.ENCODINGS],
    ],
}


def reset_tables(direct, features):
    schema = "".join(feature.schema for feature in features)
    with direct.connect() as client:
        client.query("DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app AUTHORIZATION app")
        client.query("SET ROLE app")
        client.query("".join(schema.replace("{n}", str(n)) for n in range(len(CLIENTS))))


def record(direct, features, seed, number, parameters):
    with direct.connect(**parameters) as oracle:
        rng = random.Random(f"program {seed} {number}")
        return p.Author(Recorder(oracle), features, number, rng).write(STEPS)


def compare(direct, endpoint, features, seed, clients=CLIENTS):
    reset_tables(direct, features)
    recordings = [record(direct, features, seed, *client) for client in enumerate(clients)]
    reset_tables(direct, features)
    differences = []

    def play(number):
        with endpoint.connect(**clients[number]) as client:
            try:
                replay(client, recordings[number], random.Random(f"cuts {seed} {number}"))
            except Difference as difference:
                differences.append(f"seed {seed}, client {number}: {difference}")

    with ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(play, range(len(clients))))
    if differences:
        pytest.fail(differences[0], pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_postgres_itself_repeats_a_recording(direct, seed):
    compare(direct, direct, MIXES["all"], seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mix", MIXES)
def test_transaction_mode_replies_as_postgres_does(start_pooler, direct, mix, seed):
    pooler = start_pooler(default_pool_size=2 + seed % 2, max_prepared_statements=2 + seed % 3)
    compare(direct, pooler.app(), MIXES[mix], seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_session_mode_replies_as_postgres_does(start_pooler, direct, seed):
    pooler = start_pooler(pool_mode="session", default_pool_size=3, query_wait_timeout=0)
    compare(direct, pooler.app(), MIXES["all"], seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_replies_may_be_cut_anywhere_too(start_relayed, direct, seed):
    rng = random.Random(seed)
    pooler, _ = start_relayed(
        lambda data: cut(data, rng), default_pool_size=2, max_prepared_statements=3
    )
    compare(direct, pooler.app(), MIXES["all"], seed)


@pytest.fixture
def other(postgres, seed):
    """The direct Endpoint of the role `other`, a superuser for even seeds."""
    postgres.sql("ALTER ROLE other SET search_path = app")
    postgres.sql(f"ALTER ROLE other {'NOSUPERUSER' if seed % 2 else 'SUPERUSER'}")
    yield postgres.endpoint("other", "other-secret", "app")
    postgres.sql("ALTER ROLE other RESET ALL; ALTER ROLE other NOSUPERUSER")


def session_features(mix):
    return [p.BASICS, p.EXTENDED, *SESSION_MIXES[mix]]


@pytest.mark.parametrize("seed", SEEDS)
def test_postgres_itself_repeats_a_recording_of_session_state(other, seed):
    compare(other, other, session_features("all"), seed, SESSION_CLIENTS)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mix", SESSION_MIXES)
def test_session_state_is_as_on_a_direct_connection(start_pooler, other, mix, seed):
    """Besides changing hands, servers give way to new ones that know nothing of any client."""
    pooler = start_pooler(
        default_pool_size=2 + seed // 2 % 2, max_prepared_statements=4, server_lifetime=0.15
    )
    compare(other, pooler.app("other"), session_features(mix), seed, SESSION_CLIENTS)
