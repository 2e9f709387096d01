"""Programs that each work one connection of one driver, and judge nothing.

A process of its own can be killed as an application is, while the record of what it was told
lives on. It takes the server from the PG* variables, and answers each line of its input with one
line. Fields are separated by tabs. In SQL, ? is a parameter, and all values are text.

    connect NAME SSLMODE            closes any connection that it has; NAME is the application's
    simple SQL
    extended SQL VALUE...           with the unnamed statement
    prepared SQL VALUE...           with a named one, which is kept
    cancel MS SQL VALUE...          as extended, with a cancel request so much later
    copy_in TABLE ROW...
    copy_out QUERY
    heard                           the payloads of the notifications since it was last asked

The answer is "ok" and the values, row after row, or "error", any SQLSTATE and the message.
"""

import sys
from collections.abc import Callable

# For a cancelled statement whose outcome the driver does not tell.
GAVE_UP = "HYT00"


def serve(driver: object, sqlstate: Callable[[Exception], str | None]) -> None:
    """Each request is the method of that name."""
    for line in sys.stdin:
        request, *arguments = line.rstrip("\n").split("\t")
        try:
            answer = ["ok", *(getattr(driver, request)(*arguments) or [])]
        except Exception as error:
            answer = ["error", sqlstate(error) or "", " ".join(f"{error!r}".split())]
        print("\t".join(answer), flush=True)
