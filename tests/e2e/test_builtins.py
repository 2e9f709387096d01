"""What src/catalog/builtin.c says of functions by name agrees with the server's pg_proc."""

import re
from pathlib import Path

import pytest

SOURCE = (Path(__file__).resolve().parents[2] / "src/catalog/builtin.c").read_text("utf-8")

# Of those that not every supported version has.
VERSIONS = {
    "pg_start_backup": range(13, 15),
    "pg_backup_start": range(15, 99),
    **dict.fromkeys(["random_normal", "array_sample", "array_shuffle"], range(16, 99)),
    **dict.fromkeys(["uuidv4", "uuidv7"], range(18, 99)),
}

# Why a function that a batch may call is volatile. None of these changes anything.
VOLATILE = {
    "draws random numbers": {"random", "random_normal", "array_sample", "array_shuffle",
                             "gen_random_uuid", "uuidv4"},
    "reads the clock": {"clock_timestamp", "uuidv7"},
    "is the handler of a TABLESAMPLE method": {"system", "bernoulli"},
}


def table(name):
    return re.search(rf" {name}\[\] = {{(.*?)}};", SOURCE, re.DOTALL)[1]


WITH_EFFECTS = set(re.findall(r'\.name = "(\w+)"', table("builtins")))
PLAIN, REVEALING = (set(re.findall(r'"(\w+)"', table(name)))
                    for name in ("plain_exceptions", "revealing_prefixes"))


@pytest.fixture
def volatilities(superuser):
    """Each name's values of provolatile."""
    superuser.query("BEGIN; CREATE EXTENSION dblink; CREATE EXTENSION isn;"
                    " CREATE EXTENSION pg_trgm")
    return dict(superuser.query(
        "SELECT proname, string_agg(provolatile::text, '') FROM pg_proc GROUP BY 1"))


def test_the_lists_agree_with_the_server(superuser, volatilities):
    version = int(superuser.value("SHOW server_version_num")) // 10000
    listed = WITH_EFFECTS | PLAIN
    assert WITH_EFFECTS and PLAIN and REVEALING and not WITH_EFFECTS & PLAIN
    assert listed - set(volatilities) == {
        name for name, versions in VERSIONS.items() if version not in versions}

    assert {name for name in PLAIN if "v" in volatilities.get(name, "")} == (
        set().union(*VOLATILE.values()) & set(volatilities))

    stable = [name for name, kinds in volatilities.items() if "s" in kinds]
    assert {prefix for prefix in REVEALING
            if any(name.startswith(prefix) for name in stable)} == REVEALING
