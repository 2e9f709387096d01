"""The puppet of asyncpg."""

import asyncio
import io
import itertools
import re
from typing import Any

import asyncpg  # type: ignore[import]

from . import GAVE_UP, serve

wait = asyncio.new_event_loop().run_until_complete


def numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def flat(rows: list[Any]) -> list[str]:
    return [value for row in rows for value in row]


class Driver:
    connection: Any = None

    def connect(self, name: str, sslmode: str) -> None:
        if self.connection:
            self.connection.terminate()
        self.payloads: list[str] = []
        self.connection = wait(
            asyncpg.connect(ssl=sslmode, server_settings={"application_name": name}))

    def hear(self, _connection: object, _pid: int, _channel: str, payload: str) -> None:
        self.payloads.append(payload)

    def simple(self, sql: str) -> list[str]:
        """It gives no rows of a simple query, and hears only the channels of its own calls."""
        command, _, channel = sql.partition(" ")
        if command == "LISTEN":
            wait(self.connection.add_listener(channel, self.hear))
        elif command == "UNLISTEN":
            wait(self.connection.remove_listener(channel, self.hear))
        elif command == "SELECT" or "RETURNING" in sql:
            return self.extended(sql)
        else:
            wait(self.connection.execute(sql))
        return []

    def extended(self, sql: str, *values: str) -> list[str]:
        """It has no unnamed statement while it has a cache. This one is closed after its use."""
        return flat(wait(wait(self.connection.prepare(numbered(sql))).fetch(*values)))

    def prepared(self, sql: str, *values: str) -> list[str]:
        return flat(wait(self.connection.fetch(numbered(sql), *values)))

    def cancel(self, ms: str, sql: str, *values: str) -> list[str]:
        try:
            return flat(wait(self.connection.fetch(numbered(sql), *values, timeout=int(ms) / 1e3)))
        except TimeoutError:
            wait(self.finish_cancelling())
            raise

    async def finish_cancelling(self) -> None:
        """Its next request awaits the cancel's outcome, for ever if the connection is lost."""
        request = asyncio.create_task(self.connection.execute(";"))
        while not request.done() and not self.connection.is_closed():
            await asyncio.wait([request], timeout=0.05)
        # An error of this one says nothing of the statement, whose outcome is unknown.
        if not request.cancel():
            request.exception()

    def copy_in(self, table: str, *rows: str) -> None:
        wait(self.connection.copy_records_to_table(table, records=[(row,) for row in rows]))

    def copy_out(self, query: str) -> list[str]:
        output = io.BytesIO()
        wait(self.connection.copy_from_query(query, output=output))
        return output.getvalue().decode().split()

    def heard(self) -> list[str]:
        payloads, self.payloads = self.payloads, []
        return payloads


if __name__ == "__main__":
    serve(Driver(), lambda error: (
        GAVE_UP if isinstance(error, TimeoutError) else getattr(error, "sqlstate", None)))
