"""Writes each fuzz target's first inputs, and its dictionary.

Usage: seeds.py DIRECTORY, which gets TARGET/ and TARGET.dict.
"""

import random
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from support import wire

ROOT = Path(__file__).parents[2]
FILES = "\x1e"
ZERO_KEY = "A" * 43 + "="
SCRAM_SECRET = f"SCRAM-SHA-256$2:c2FsdA==${ZERO_KEY}:{ZERO_KEY}"
TREE = ("{FUNCEXPR :funcid 2078 :args ({CONST :constvalue 7 [ 28 0 0 0 116 46 -120 ]} "
        "{X :name \\\\} :y {Y}} {CONST :constvalue 1 [ 0 0 0 0 ]})}")

SQL = [
    "SELECT a.b, count(*) FROM t WHERE k = 1 AND s = 'x' AND n IN (1, -2, 3.5e1) ORDER BY 1",
    "WITH RECURSIVE w AS (DELETE FROM child RETURNING *) SELECT * FROM w, remote FOR KEY SHARE",
    "SELECT E'a\\'\\x41\\u00e9'\n'b', U&'d!0061' UESCAPE '!', $q$;$q$, B'01', U&\"v\\00fc\" -- c",
    "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "START TRANSACTION; SAVEPOINT s; ROLLBACK TO s; COMMIT AND CHAIN; END /* a /* b */ */",
    "SET LOCAL app.x TO DEFAULT; SET TIME ZONE 'UTC'; RESET ALL; SET SESSION AUTHORIZATION a",
    "SELECT set_config('app.x', $1, false), set_config($2::text, '', true), leak(a[1:2])",
    "PREPARE p(int) AS SELECT nextval('s'); EXPLAIN (ANALYZE) EXECUTE p(1); DEALLOCATE p",
    "CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END",
    "DO $$BEGIN EXECUTE 'LISTEN a'; END$$; DECLARE c CURSOR WITH HOLD FOR TABLE leaky_view",
    "COPY t FROM STDIN; CREATE TEMP TABLE x AS VALUES (1); DISCARD ALL; UPDATE pg_settings",
]

CATALOG = [
    f"SELECT * FROM v\nh|UTF8|h|1\nr|v|t|{TREE}\nr|w|b|v",
    "SELECT t.f, g()\nh|LATIN1|h|1\nu|f|d|u\nu|f|p|BEGIN SET a.b = 1; x := g(); END\nc|g|d|i",
    "INSERT INTO t\nh|UTF8|h|1\nw|t|c|f\nc|f|d|u\nc|f|s|LISTEN a\nr|v\\303\\274|f|f\nq|o|c|f",
    "VACUUM\nh|UTF8|h|1\nm|t|c|set_config\ne|x|w|pg_settings\nd|x|r|t\np|t|c|nextval",
]

USERS = f'"alice" "pass""word"\n"bob" "md5{"0" * 32}" ; c\n"carol" "{SCRAM_SECRET}"\n'
HBA = """local sameuser,"shop" @more peer map=m
host replication all 10.0.0.0 255.0.0.0 md5 # c
hostnossl all alice,bob ::1/128 scram-sha-256
host all all 127.0.0.1/32 ldap ldapurl="ldap://h/dc=a?uid?sub" ldapbinddn=a ldapbindpasswd=b
host shop all all ldap ldapserver=h ldapport=1 ldapprefix="cn=" ldapsuffix=",dc=a"
local all all pam pamservice=p
"""
ACCESS = FILES.join([USERS, HBA, 'm root alice\nm "b b" all\n', "alice, bob\n"])

CONFIG = [
    """[databases]
shop = host=a,b port=1,2 dbname='x ''y' user=u password=p pool_size=3 replicas=read
read = host=/run max_replica_lag=1.5s target_session_attrs=standby
* = postgresql://u:p@[::1]:5/d?sslmode=disable
[users]
alice = pool_mode=session query_timeout=500ms
[peers]
1 = host=/tmp port=2
[workloads]
reports = user=alice
[pgsluice]
peer_id = 1
server_tls_sslmode = disable
listen_addr = *, ::1 ; c
proxy_protocol_networks = 10.0.0.0/8, ::1
auth_file = users
""" + FILES + USERS,
    "[pgbouncer]\nauth_type = hba\nauth_hba_file = hba\nauth_ident_file = ident\n" + FILES + ACCESS,
    "[pgsluice]\r\n%include users\r\n" + FILES + "auth_type = trust\nunix_socket_mode = 0777\n",
    "@h1:5432,h2/db?sslmode=disable&application_name=a%20b&connect_timeout=1",
]

CONSOLE = [
    "QPAUSE shop TIMEOUT 1s\nQRESUME shop\n",
    "QSET default_pool_size = '2';\nQRELOAD /* c */\nQSET application_name TO \"a\"\"b\"\n",
    "QDISABLE shop\nQENABLE shop\nQRECONNECT\nQKILL_CLIENT 1\nQKILL shop\nQWAIT_CLOSE\nQSUSPEND\n",
    "Pa\0SHOW POOLS\0\0\0\nDSa\0\nB\0a\0\0\0\0\0\0\1\0\1\nDP\0\nE\0\0\0\0\1\nCSa\0\nH\nS\nX\n",
]

BADGE = "pgsluice 0123456a0002"
TAGGED = "/* controller:cart,action:show */ SELECT 1 /*route='%2Fa%ff',file='a b'*/;"
PATHS = ["/", "/page/main.js", "/readyz", "/metrics", "/api/status", "/api/clients", "/api/pools",
         "/api/shapes", "/api/holders", "/api/config"]

# In the order of fuzz_texts.c's parsers.
TEXTS = [
    ["10.0.0.1", "[::1]", "db.internal", "Pooler.example.org", "localhost"],
    ["Basic cmVhZGVyOnBlbjpjaWw=", "basic  Ymxhbms6", "Bearer a"],
    ["reader:pen:cil", "other:pen:cil", "blank:", "r" * 127 + ":a"],
    [f'{path}\0s"h\\o\np%41\0\u00fc"\0BEGIN; {TAGGED}' for path in PATHS],
    ["a\u00fc\u0800\ud7ff\ue000\U00010000\U0010ffff"],
    [TAGGED, "/*job=a*/" + " x" * 500],
    [f"{BADGE}\n{BADGE} 10.0.0.1:6432\npgsluice 000000000001 {'0' * 31}1:1"],
    ["", "\0\x20\1\1", "\0\x40\x08" + "\0" * 8],
    ["@t|100|3|0|5432/a;Ht|100|3|0|5432/a;", "@t|100|3|0|;",
     "@f|100|3|0|a;Ht|100|3|0|b;A7;I7;Bf|f|f|;E900;"
     "Jt|t|f|;Nt|100|200|5|7;Nt|200|900|5|7;Nf|200|900||;Oon|t|15;Gon;",
     f"Bf|f|t|{BADGE} 10.0.0.1:1;D1|a|b|c|active|Lock|tuple|2 0,2|a||c|idle|||;C;",
     f"Nt|1|2|{2**63 - 1}|{2**63 - 1};Nf|2|2||;Oon|t|{2**63 - 1};"],
    ["\0alice", "\0a,b+\u00fc\0c", "\1\0a\0b", "\3\0\0\0a", "\2" + "a" * 255],
    ["TLSv1.3\0\0\0\0\2ab\0alice\0CN=alice\0", "TLS\0\0\0\0\0none\0\0\0"],
    ["alice", "a*)(uid=\\$username", "a,b+c=\u00fc "],
]


def found(pattern: str, *globs: str) -> list[str]:
    """What the sources have of that form, so that new words are fuzzed as they come."""
    files = (file for glob in globs for file in ROOT.glob(glob))
    return sorted({word for file in files for word in re.findall(pattern, file.read_text())})


def literals(*globs: str) -> list[str]:
    return found(r'"([-\w.:=%$*/]{2,40})"', *globs)


def encoded(texts: Iterable[str], prefix: bytes = b"") -> list[bytes]:
    return [prefix + text.encode() for text in texts]


def packet(body: str, version: int = wire.PROTOCOL_3_0) -> bytes:
    return struct.pack("!II", len(body) + 9, version) + body.encode() + b"\0"


def message(kind: str, body: bytes) -> bytes:
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def first_bytes() -> Iterator[bytes]:
    session = packet("user\0open\0database\0shop\0options\0-c work_mem=1 --a-b=c\\ d\0")
    yield session + message("Q", b"SHOW work_mem\0")
    yield packet("user\0open\0replication\0database\0_pq_.a\0b\0", wire.PROTOCOL_3_2)
    yield packet("user\0open\0replication\0on\0USER\0md5\0options\0--database=asked\0")
    yield wire.SSL_REQUEST + wire.GSS_REQUEST + session
    yield struct.pack("!IIII", 16, wire.CANCEL_CODE, 1, 2)
    yield b"PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n" + session
    yield b"PROXY TCP6 ::ffff:1.2.3.4 ::1 1 2\r\n" + packet("user\0md5\0") + message("p", b"x\0")
    yield b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\x0a" + bytes(11) + session
    yield packet("user\0md5\0") + message("p", b"md5" + b"0" * 32 + b"\0")
    yield packet("user\0other\0database\0asked\0") + message("p", b"x\0")
    yield (packet("user\0scram\0") + message("p", b"SCRAM-SHA-256\0\0\0\0\x09n,,n=,r=a")
           + message("p", f"c=biws,r=a,p={ZERO_KEY}".encode()))


def logins() -> Iterator[bytes]:
    for first in first_bytes():
        yield bytes([first.startswith((b"PROXY", b"\r\n")), 0]) + first
    for greeting in (message("R", b"\0\0\0\5salt"), message("R", b"\0\0\0\x0aSCRAM-SHA-256\0\0"),
                     message("E", b"SFATAL\0C53300\0Mfull\0\0"), message("N", b"Mhello\0\0")):
        yield bytes([0, len(greeting)]) + greeting + next(first_bytes())


def scrams() -> Iterator[bytes]:
    for choice in (1, 2, 3, 0x1f, 0x2f, 0x43, 0x81, 0x83):
        for secret in encoded(["pencil", "\u2168\u00ad", "md5" + "0" * 32, SCRAM_SECRET]):
            yield bytes([choice, len(secret)]) + secret + bytes(6)


def scripts() -> Iterator[bytes]:
    """Any bytes make a script. These have whole requests, and runs of reads that get batched."""
    query, parse_and_run, settle, stall, crowd, copy, extra = 0, 16, 20, 32, 48, 52, 56
    draw = random.Random(1)
    for number in range(60):
        script = [number]
        if number % 2:
            request = draw.choice([[192, 0], [194, 16, 1], [194, 1, 1, crowd, 193, 1]])
            script += [crowd, *request, crowd, *request]
        for _ in range(8):
            actor, text, choice = draw.randrange(4), draw.randrange(52), draw.randrange(256)
            script += draw.choice([[query + actor, text], [crowd, 0, text], [settle], [stall],
                                   [parse_and_run + actor, choice % 4, text], [extra],
                                   [copy + actor, choice | 96], [*draw.randbytes(3)]])
        yield bytes(script)


def records() -> Iterator[bytes]:
    """Zeros make valid fields, so some length of them is a whole record."""
    types = found(r"(?m)^\t(RECORD_\w+),", "include/pgsluice/session/record.h")
    return (bytes([kind, 0, 1]) + bytes(length)
            for kind in range(len(types)) for length in range(0, 320, 16))


def texts() -> Iterator[bytes]:
    for number, group in enumerate(TEXTS):
        yield from encoded(group, bytes([number]))


def targets() -> dict[str, tuple[Iterable[bytes], list[str]]]:
    sql_words = found(r"X\((\w+)\)", "include/pgsluice/sql/keyword.h")
    sql_words += literals("src/sql/*.c", "src/catalog/[bsv]*.c") + ["$$", "/*", "*/", "--", "U&"]
    settings = found(r"[(, ]([a-z]+_[a-z_0-9]+),", "src/config/tables.c")
    commands = literals("src/admin/command.c", "src/admin/show.c", "src/admin/pause.c")
    shows = [f"QSHOW {word}\n" for word in found(r'\{"([A-Z_]+)", show', "src/admin/show.c")]
    return {
        "access": (encoded([ACCESS]), literals("src/config/[hilm]*.c")),
        "catalog": (encoded(CATALOG), sql_words),
        "config": (encoded(CONFIG), settings + literals("src/config/*.c")),
        "console": (encoded(CONSOLE + shows, b"\1") + encoded(CONSOLE, b"\0"), commands + settings),
        "conversation": (scripts(), []),
        "faults": (scripts(), []),
        "garbage": (scripts(), []),
        "login": (logins(), literals("src/wire/*.c", "src/session/settings.c")),
        "record": (records(), []),
        "scram": (scrams(), literals("src/auth/*.c")),
        "sql": (encoded(SQL, b"\3") + encoded(SQL, b"\6"), sql_words),
        "startup": ((b"\0" + first for first in first_bytes()), literals("src/wire/*.c")),
        "texts": (texts(), commands + literals("src/admin/routes.c", "src/admin/http_host.c",
                                               "src/sql/tags.c") + ["/*", "*/", "9" * 19]),
        "upgrade": (scripts(), []),
    }


def main(directory: Path) -> None:
    for name, (seeds, words) in targets().items():
        (directory / name).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (directory / name / str(number)).write_bytes(seed)
        (directory / f"{name}.dict").write_text("".join(f'"{word}"\n' for word in words + [" "]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
