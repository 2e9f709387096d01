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


def reset_tables(direct, features):
    schema = "".join(feature.schema for feature in features)
    with direct.connect() as client:
        client.query("DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app")
        client.query("".join(schema.replace("{n}", str(n)) for n in range(len(CLIENTS))))


def record(direct, features, seed, number):
    with direct.connect(**CLIENTS[number]) as oracle:
        rng = random.Random(f"program {seed} {number}")
        return p.Author(Recorder(oracle), features, number, rng).write(STEPS)


def compare(direct, endpoint, mix, seed):
    features = MIXES[mix]
    reset_tables(direct, features)
    recordings = [record(direct, features, seed, number) for number in range(len(CLIENTS))]
    reset_tables(direct, features)
    differences = []

    def play(number):
        with endpoint.connect(**CLIENTS[number]) as client:
            try:
                replay(client, recordings[number], random.Random(f"cuts {seed} {number}"))
            except Difference as difference:
                differences.append(f"mix {mix}, seed {seed}, client {number}: {difference}")

    with ThreadPoolExecutor(len(CLIENTS)) as threads:
        list(threads.map(play, range(len(CLIENTS))))
    if differences:
        pytest.fail(differences[0], pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_postgres_itself_repeats_a_recording(direct, seed):
    compare(direct, direct, "all", seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mix", MIXES)
def test_transaction_mode_replies_as_postgres_does(start_pooler, direct, mix, seed):
    pooler = start_pooler(default_pool_size=2 + seed % 2, max_prepared_statements=2 + seed % 3)
    compare(direct, pooler.app(), mix, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_session_mode_replies_as_postgres_does(start_pooler, direct, seed):
    pooler = start_pooler(pool_mode="session", default_pool_size=3, query_wait_timeout=0)
    compare(direct, pooler.app(), "all", seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_replies_may_be_cut_anywhere_too(start_relayed, direct, seed):
    rng = random.Random(seed)
    pooler, _ = start_relayed(
        lambda data: cut(data, rng), default_pool_size=2, max_prepared_statements=3
    )
    compare(direct, pooler.app(), "all", seed)
