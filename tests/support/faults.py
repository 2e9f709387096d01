"""Steers faults.c, which fails the allocations and system calls of a pooler that preloads it."""

import contextlib
import ctypes
import mmap
import subprocess
from collections.abc import Iterator
from pathlib import Path

MEMORY, CALLS, HICCUPS, FULL_EPOLL = 1, 2, 4, 8


class Control(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint) for name in ("armed", "own_depth", "library_depth", "fired")),
        ("function", ctypes.c_char * 32),
        ("stack", ctypes.c_uint32 * 48),
    ]


def build_library(directory: Path) -> Path:
    library = directory / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-fno-omit-frame-pointer", "-o",
                    library, Path(__file__).with_suffix(".c")], check=True)
    return library


class Faults:
    """Remembers the places that have failed, in all processes that are started with `wrapper`."""

    def __init__(self, library: Path, directory: Path, binary: Path) -> None:
        path = directory / "faults"
        path.write_bytes(bytes(ctypes.sizeof(Control)))
        with path.open("r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.wrapper = ["env", f"LD_PRELOAD={library}", f"FAULTS={path}",
                        "ASAN_OPTIONS=verify_asan_link_order=0"]
        self._binary = binary

    @contextlib.contextmanager
    def armed(self, kinds: int) -> Iterator[None]:
        self.control.fired = 0
        self.control.armed = kinds
        try:
            yield
        finally:
            self.control.armed = 0

    @property
    def has_fired(self) -> bool:
        return bool(self.control.fired)

    def describe(self) -> str:
        """The last call that failed, and the program's part of its stack."""
        returns = [hex(offset - 1) for offset in self.control.stack if offset]
        lines = subprocess.run(["addr2line", "-fips", "-e", self._binary, *returns[:8]], input="",
                               capture_output=True, text=True).stdout
        return f"{self.control.function.decode()} failed in\n{lines}"
