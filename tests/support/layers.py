"""Checks that a folder includes only itself and the folders below it, and that the folders
which unit tests, fuzzers and simulations drive include nothing that does I/O.

Usage: layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Top to bottom.
LAYERS = ("main.c cli daemon admin advice proxy monitor pool session catalog auth stats config "
          "net sql wire base").split()
SOCKET_FREE = {"advice", "pool", "session", "catalog", "sql", "wire"}
IO_HEADER = re.compile(r"pgsluice/net/|event2/|(event|netdb|poll|libpq-fe|openssl/ssl)\.h"
                       r"|sys/(socket|un|epoll|eventfd|poll|select)\.h")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"]+)', re.MULTILINE)


def includes(file: Path) -> Iterator[tuple[int, str, bool]]:
    """The line, the name and whether it is in quotes, for each #include."""
    text = file.read_text(encoding="utf-8")
    for match in INCLUDE.finditer(text):
        yield text.count("\n", 0, match.start()) + 1, match[2], match[1] == '"'


def path_to_io(root: Path, header: str, seen: set[str]) -> list[str]:
    """The chain of includes from header to one that does I/O; empty when there is none."""
    if IO_HEADER.match(header):
        return [header]
    file = root / "include" / header
    if header in seen or not file.is_file():
        return []
    seen.add(header)
    for _, name, _ in includes(file):
        if chain := path_to_io(root, name, seen):
            return [header, *chain]
    return []


def objection(root: Path, layer: str, header: str, quoted: bool) -> str | None:
    parts = os.path.normpath(header).split("/")
    if parts[0] == "pgsluice":
        if parts[1] not in LAYERS[LAYERS.index(layer):]:
            return f"{layer} may not include {parts[1]}, which is not below it"
    elif quoted and len(parts) > 1:
        return f'write "{header}" as "pgsluice/<folder>/<name>.h"'
    if layer in SOCKET_FREE and (chain := path_to_io(root, header, set())):
        return f"{layer} does no I/O, but includes {' -> '.join(chain)}"
    return None


def problems(root: Path) -> Iterator[str]:
    for top in (root / "src", root / "include/pgsluice"):
        for file in sorted(top.rglob("*.[ch]")):
            layer = file.relative_to(top).parts[0]
            if layer not in LAYERS:
                yield f"{file}: {layer} is not in LAYERS of {Path(__file__).name}"
                continue
            for line, header, quoted in includes(file):
                if reason := objection(root, layer, header, quoted):
                    yield f"{file}:{line}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(*sys.argv[1:2]))) or 0)
