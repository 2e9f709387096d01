"""pgbench scripts, over pgbench's own tables."""

SCALE = 10

ACCOUNT = f"\\set aid random(1, {SCALE * 100_000})\n"
READ = "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
UPDATE = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n"


def transaction(*statements: str) -> str:
    return "".join(["BEGIN;\n", *statements, "COMMIT;\n"])


def set_tenant(local: bool) -> str:
    return ("\\set tenant random(1, 1000)\n"
            f"SELECT set_config('app.tenant', ':tenant', {str(local).lower()});\n")


def distinct_reads(count: int) -> str:
    """One read a run. Each client takes them in turn, from a place of its own."""
    def choose(low: int, high: int) -> str:
        if high - low == 1:
            return READ.replace("abalance", f"abalance AS balance_{low}")
        middle = (low + high) // 2
        return (f"\\if :choice < {middle}\n{choose(low, middle)}"
                f"\\else\n{choose(middle, high)}\\endif\n")

    return (f"{ACCOUNT}\\set runs :runs + 1\n\\set choice (:runs + :client_id * 37) % {count}\n"
            + choose(0, count))


def generated_rows(count: int, size: int) -> str:
    """In the select list, generate_series streams; in FROM, it would be stored first."""
    return f"SELECT repeat('x', {size}) FROM (SELECT generate_series(1, {count})) AS numbers"


SHORT_WRITE = ACCOUNT + transaction(UPDATE)
READ_IN_TRANSACTION = ACCOUNT + transaction(READ)
LOCAL_TENANT = ACCOUNT + transaction(set_tenant(local=True), READ)
SESSION_TENANT = ACCOUNT + set_tenant(local=False) + READ

# A pgbench thread prepares synchronously, client by client. Without the pause, each of those would
# queue behind the reads of a thread that has finished, and half the clients would never start.
READ_WITH_FIRST_PAUSE = ACCOUNT + READ + "\\if :runs = 0\n\\set runs 1\n\\sleep 1 s\n\\endif\n"

# What asyncpg's pool sends, as one Query, whenever a connection is given back to it.
READ_THEN_RESET = ACCOUNT + READ + "\\;\n".join(
    ["SELECT pg_advisory_unlock_all()", "CLOSE ALL", "UNLISTEN *", "RESET ALL;"])

# The value is too long for pgbench's command line, so each client fetches it once.
LARGE_PARAMETER = r"""
\if :runs = 0
SELECT repeat('x', 1000000) AS value, 1 AS runs \gset
\endif
SELECT octet_length(:value::text);
"""

_COLUMNS = ", ".join(f'"a"."{name}"' for name in ("aid", "bid", "abalance", "filler"))
_FROM = 'FROM "pgbench_accounts" "a"'
_FIND = f'SELECT {_COLUMNS} {_FROM} WHERE "a"."aid" = :aid LIMIT 1'
_LOG = ('INSERT INTO "pgbench_history" ("tid", "bid", "aid", "delta", "mtime") '
        'VALUES (1, 1, :aid, 1, now()) RETURNING "mtime";\n')

# Each script, with its share in a hundred.
ORM_MIX = {ACCOUNT + script: weight for script, weight in [
    (f"{_FIND} /*action='show',controller='accounts'*/;", 35),
    (f'SELECT {_COLUMNS}, "b"."bbalance" {_FROM} INNER JOIN "pgbench_branches" "b" '
     'ON ("a"."bid" = "b"."bid") WHERE "a"."aid" = :aid;', 15),
    ("".join(f"\\set id{n} :aid + {n}\n" for n in range(5))
     + f'SELECT {_COLUMNS} {_FROM} WHERE "a"."aid" IN (:id0, :id1, :id2, :id3, :id4);', 15),
    (f'SELECT {_COLUMNS} {_FROM} WHERE "a"."aid" >= :aid ORDER BY "a"."aid" ASC LIMIT 20;', 10),
    (f'\\set last :aid + 50\nSELECT COUNT(*), SUM("a"."abalance") {_FROM} '
     'WHERE "a"."aid" BETWEEN :aid AND :last;', 10),
    (_LOG, 5),
    (transaction(UPDATE), 5),
    (transaction(f"{_FIND} FOR UPDATE;\n", UPDATE, _LOG), 5),
]}
