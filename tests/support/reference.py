"""`make reference`: writes docs/reference/ from what the binary says of its own tables.

The settings come from --manual, the commands from SHOW HELP, their columns from running each
SHOW, and the metrics from a scrape. No PostgreSQL is needed.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import wire
from .client import Client
from .pooler import ADMIN, Pooler
from .process import reserved_port
from .web import Metrics, Web

DOCS = Path(__file__).resolve().parents[2] / "docs"
# The other labels hold users' names, or a histogram's bounds.
ENUMERATED_LABELS = ("cause", "state")


def page(title: str, source: str, *blocks: str) -> str:
    note = f"<!-- Written by `make reference`. Edit {source} instead. -->"
    return "\n\n".join([f"# {title}", note, *blocks]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
             for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def codes(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def prose(text: str) -> str:
    """Sets as code the words that are names, or that Markdown would take for its own."""
    return re.sub(r"(?<![^\s(])[^\s(]*[_*<@$][^\s,;:)]*?(?=(?:'s|[.,;:)])*(?:\s|$))",
                  r"`\g<0>`", text)


# Settings


def unescaped(roff: str) -> str:
    return re.sub(r"\\f[BIR]|\\&", "", roff).replace(r"\-", "-").replace(r"\e", "\\")


def from_roff(roff: str) -> str:
    """Running text. Bold becomes code."""
    parts = re.split(r"(\\f[BI].*?)\\fR", roff.strip())
    marks = {r"\fB": "`", r"\fI": "*"}
    return "".join(unescaped(part).join([marks[part[:3]]] * 2) if part[:3] in marks
                   else prose(unescaped(part)) for part in parts)


def settings_table(entries: Sequence[str]) -> str:
    rows = []
    for entry in entries:
        term, _, body = entry.strip().partition("\n")
        name, _, value = unescaped(term).partition(" = ")
        meaning, _, default = body.partition("\n.br\nDefault: ")
        rows.append([
            f"`{name}`",
            codes(value.split(" | ")) if " | " in value else value,
            default if default in ("", "empty") else f"`{unescaped(default)}`",
            from_roff(meaning).replace("\n", " "),
        ])
    header = ["Name", "Value", "Default", "Meaning"]
    filled = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return table([header[i] for i in filled], ([row[i] for i in filled] for row in rows))


def settings_page(manual: str) -> str:
    blocks = []
    sections = re.findall(r"(?ms)^\.S([HS]) (.*?)\n(.*?)(?=^\.S[HS] )", manual)
    for level, title, body in sections:
        if title in ("NAME", "SYNOPSIS"):
            continue
        blocks.append(f"## {title.capitalize()}" if level == "H" else f"### {title}")
        text, *entries = re.split(r"(?m)^\.TP\n", body)
        for paragraph in filter(None, text.split(".PP\n")):
            example = re.fullmatch(r"(?s)\.EX\n(.*)\.EE\n", paragraph)
            blocks.append(f"```\n{unescaped(example[1])}```" if example else from_roff(paragraph))
        if entries:
            blocks.append(settings_table(entries))
    return page("Settings", "src/config/tables.c or describe.c",
                "This is `man pgsluice.ini`. [Configuration](../configuration.md) has examples, "
                "precedence and reloading.", *blocks)


# Console


def commands(console: Client) -> dict[str, str]:
    """The meaning of each usage in SHOW HELP."""
    notice = console.ask(wire.query("SHOW HELP"))[0]
    return dict(re.findall(r"\n\t(\S.*)\n\t +(.*)", notice.fields()["D"]))


def columns(console: Client, command: str) -> list[str]:
    replies = console.ask(wire.query(command))
    assert not wire.errors(replies), replies
    return [name for reply in replies if reply.kind == "T" for name, _ in reply.columns()]


def explanations() -> dict[str, Path]:
    """The page of the manual that has a section for each SHOW, if one has."""
    return {command: path for path in sorted(DOCS.glob("*.md"))
            for command in re.findall(r"(?m)^#+ (SHOW \w+)$", path.read_text())}


def console_page(console: Client) -> str:
    explained = explanations()
    actions, tables = [], []
    for usage, meaning in commands(console).items():
        name = f"`{usage}`"
        if usage in explained:
            name = f"[{name}](../{explained[usage].name}#{usage.lower().replace(' ', '-')})"
        if usage.startswith("SHOW"):
            tables.append([name, prose(meaning), codes(columns(console, usage))])
        else:
            actions.append([name, prose(meaning)])
    return page("Console commands", "src/admin/command.c or show.c",
                "This is `SHOW HELP`, with each table's columns. [Console](../console.md) says how "
                "to connect and who may run what.",
                "## Acting", table(["Command", "Effect"], actions),
                "## Looking", "A link leads to the meaning of the columns.",
                table(["Command", "Shows", "Columns"], tables))


# Metrics


def metrics_page(metrics: Metrics) -> str:
    rows = []
    headings = re.findall(r"# HELP pgsluice_(\w+) (.*)\n# TYPE \w+ (\w+)", metrics.text)
    for name, meaning, kind in headings:
        sampled = f"{name}_count" if kind == "histogram" else name
        samples = [labels for each, labels, _ in metrics.samples if each == sampled]
        assert samples, f"the scrape has no sample of {name}, so its labels are unknown"
        meaning = prose(meaning)
        for label in ENUMERATED_LABELS:
            if values := dict.fromkeys(each[label] for each in samples if label in each):
                meaning += f" By `{label}`: {codes(values)}."
        rows.append([f"`pgsluice_{name}`", kind, codes(samples[0]), meaning])
    return page("Metrics", "src/admin/metrics.c",
                "This is `/metrics`. [Metrics and HTTP](../metrics.md) covers the port, the labels "
                "and the alerts.", table(["Metric", "Type", "Labels", "Meaning"], rows))


def pages(binary: str | Path) -> dict[Path, str]:
    manual = subprocess.check_output([binary, "--manual"], text=True)
    with reserved_port() as port, Pooler(binary, {}, {}, {"http_port": port}) as pooler:
        # A pool and a budget, for their labels. No server has a socket in that directory.
        pooler.databases["app"] = (f"host={pooler.directory} user=app min_pool_size=1 "
                                   "max_db_connections=1")
        pooler.reload()
        with pooler.endpoint(ADMIN).connect() as console:
            return {
                DOCS / "reference/settings.md": settings_page(manual),
                DOCS / "reference/console.md": console_page(console),
                DOCS / "reference/metrics.md": metrics_page(Web(port).metrics()),
            }


if __name__ == "__main__":
    for path, text in pages(os.environ["PGSLUICE"]).items():
        path.write_text(text)
