"""Marks the tests of what an older PostgreSQL lacks."""

import functools
import re
import subprocess

import pytest

from .postgres import program


@functools.cache
def _major_version() -> int:
    text = subprocess.check_output([program("postgres"), "--version"], text=True)
    return int(re.findall(r"\d+", text)[0])


def since(version: int) -> pytest.MarkDecorator:
    return pytest.mark.skipif(_major_version() < version, reason=f"new in PostgreSQL {version}")
