"""Shell completion: what --complete offers, and what the Tab key does in bash and zsh."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from support.process import PATIENCE, environment

SCRIPTS = Path(__file__).resolve().parents[2] / "completion"
SETUP = {
    "bash": f". /usr/share/bash-completion/bash_completion; . {SCRIPTS}/pgsluice.bash",
    "zsh": "bindkey -e; fpath=($PWD $fpath); autoload compinit; compinit -uD",
}
SHELLS = {"bash": ["bash", "--norc", "+o", "history", "-i"], "zsh": ["zsh", "-fi"]}


@pytest.fixture
def offers(binary):
    def for_line(line):
        words = "".join(f"{word}\n" for word in line.split(" "))
        output = subprocess.check_output([binary, "--complete"], input=words, text=True)
        return {re.sub(r"(?<=.):.*", "", offer) for offer in output.splitlines()}

    return for_line


def test_every_option_of_the_help_is_offered(binary, offers):
    text = subprocess.check_output([binary, "--help"], text=True)
    starts = [f"{word} " for word in offers("") - {":files"}] + [""]
    offered = set().union(*(offers(f"{start}-") for start in starts))
    assert offered == set(re.findall(r"--[a-z-]+", text))
    assert "--json" not in offers("check -")


def test_every_setting_that_can_change_is_offered(pooler, offers):
    rows = pooler.console("SHOW CONFIG")
    assert offers("ctl SET ") == {row["key"] for row in rows if row["changeable"] == "yes"}


@pytest.mark.parametrize("line, expected", [
    ("check ", {":files"}),
    ("-d a.ini ", set()),
    ("doctor ", set()),
    ("-qu ", {":users"}),
    ("-uroot ", {":files"}),
    ("ctl --host=", {":hosts"}),
    ("ctl --port ", set()),
    ("ctl --nothing=", set()),
    ("ctl -f SHOW --json RES", {"RESUME"}),
    ("ctl Show poo", {"pools"}),
    ("ctl SHOW POOLS ", set()),
    ("ctl SHUTDOWN ", {"WAIT_FOR_CLIENTS", "WAIT_FOR_SERVERS"}),
    ("ctl PAUSE shop ", {"TIMEOUT"}),
    (f"ctl {'x' * 5000} {'y' * 5000}", set()),
], ids=lambda value: str(value)[:24] if isinstance(value, str) else "")
def test_what_is_offered_follows_the_words_before(offers, line, expected):
    assert offers(line) == expected


def read_until(terminal, pattern):
    seen = b""
    while not (match := re.search(pattern, seen)):
        assert select.select([terminal], [], [], PATIENCE)[0], seen
        seen += os.read(terminal, 4096)
    return match


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(binary, tmp_path, shell):
    (tmp_path / "pgsluice").symlink_to(binary)
    (tmp_path / "_pgsluice").symlink_to(SCRIPTS / "pgsluice.zsh")
    (tmp_path / "shop.ini").touch()
    (tmp_path / "shop.txt").touch()
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    terminal, device = pty.openpty()
    process = subprocess.Popen(["setsid", "--ctty", *SHELLS[shell]], stdin=device, stdout=device,
                               stderr=device, cwd=tmp_path, env=environment() | variables)
    os.close(device)

    def completed(typed):
        # Control-A goes to the start, to make the line an argument of printf.
        os.write(terminal, f"pgsluice {typed}\t\x01printf '%s ' line$((6*7)) \x05 end\n".encode())
        return read_until(terminal, rb"line42 pgsluice (.*) end(?s:.*)ready42")[1].decode()

    try:
        os.write(terminal, f"{SETUP[shell]}; PS1=ready$((6*7))\n".encode())
        read_until(terminal, rb"ready42")
        assert completed("che") == "check"
        assert completed("check --conn") == "check --connect"
        assert completed("check sho") == "check shop.ini"
        assert completed("ctl --config=sho") == "ctl --config=shop.ini"
        assert completed("ctl -u roo") == "ctl -u root"
        assert completed("ctl sho") == "ctl show"
        assert completed("ctl SHOW POO") == "ctl SHOW POOLS"
        assert completed("ctl SET default_pool_si") == "ctl SET default_pool_size"
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
