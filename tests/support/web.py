"""A client of the pooler's HTTP port, and a reader of its metrics."""

import base64
import http.client
import json
import re
from dataclasses import dataclass
from typing import Any

from .process import PATIENCE

SAMPLE = re.compile(r"^pgsluice_(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str


class Metrics:
    """One scrape. Names are given without "pgsluice_"."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            (name, {key: json.loads(f'"{quoted}"', strict=False)
                    for key, quoted in LABEL.findall(labels)}, float(value))
            for name, labels, value in SAMPLE.findall(text)
        ]

    def sum(self, name: str, **labels: str) -> float:
        """Of the samples that have those labels. There must be one."""
        values = [value for each, given, value in self.samples
                  if each == name and labels.items() <= given.items()]
        assert values, f"no {name} with {labels}"
        return sum(values)

    def label_values(self, label: str) -> set[str]:
        return {labels[label] for _, labels, _ in self.samples if label in labels}


def basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@dataclass(frozen=True)
class Web:
    port: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def get(self, path: str, headers: dict[str, str] | None = None, method: str = "GET") -> Reply:
        connection = self.connect()
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def table(self, name: str, user: str, password: str) -> Any:
        reply = self.get(f"/api/{name}", basic(user, password))
        assert reply.status == 200, reply
        return json.loads(reply.text)

    def metrics_text(self) -> str:
        reply = self.get("/metrics")
        assert reply.status == 200, reply
        return reply.text

    def metrics(self) -> Metrics:
        return Metrics(self.metrics_text())
