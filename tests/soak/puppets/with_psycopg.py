"""The puppet of psycopg 3."""

import contextlib
import threading
from typing import Any

import psycopg

from . import serve


class Driver:
    connection: psycopg.Connection[Any]

    def connect(self, name: str, sslmode: str) -> None:
        if hasattr(self, "connection"):
            self.connection.close()
        self.payloads: list[str] = []
        self.connection = psycopg.connect(application_name=name, sslmode=sslmode, autocommit=True)
        self.connection.add_notify_handler(lambda each: self.payloads.append(each.payload))

    def run(self, sql: str, values: tuple[str, ...], prepare: bool) -> list[str]:
        cursor = self.connection.execute(sql.replace("?", "%s"), values or None, prepare=prepare)
        return [value for row in cursor.fetchall() for value in row] if cursor.description else []

    def simple(self, sql: str) -> list[str]:
        return self.run(sql, (), False)

    def extended(self, sql: str, *values: str) -> list[str]:
        return self.run(sql, values, False)

    def prepared(self, sql: str, *values: str) -> list[str]:
        return self.run(sql, values, True)

    def cancel(self, ms: str, sql: str, *values: str) -> list[str]:
        def send() -> None:
            with contextlib.suppress(psycopg.OperationalError):
                self.connection.cancel()

        timer = threading.Timer(int(ms) / 1e3, send)
        timer.start()
        try:
            return self.extended(sql, *values)
        finally:
            timer.join()

    def copy_in(self, table: str, *rows: str) -> None:
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write("".join(f"{row}\n" for row in rows))

    def copy_out(self, query: str) -> list[str]:
        with self.connection.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
            return b"".join(copy).decode().split()

    def heard(self) -> list[str]:
        payloads, self.payloads = self.payloads, []
        return payloads


if __name__ == "__main__":
    serve(Driver(), lambda error: getattr(error, "sqlstate", None))
