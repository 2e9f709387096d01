"""The tarball, and `make install` from it. tests/support/fresh_root.sh proves the package."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.process import environment

ROOT = Path(__file__).resolve().parents[2]


def make(tree, *arguments):
    variables = environment() | {"MAKEFLAGS": ""}
    subprocess.run(["make", "-s", *arguments], cwd=tree, env=variables, check=True)


def files_in(tree):
    return {str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file()}


@pytest.fixture
def tarball(tmp_path):
    make(ROOT, "dist", f"BUILD={tmp_path}")
    return next(tmp_path.glob("*.tar.gz"))


@pytest.fixture
def tree(tarball, tmp_path):
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path)
    return tmp_path / tarball.name.removesuffix(".tar.gz")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_the_tarball_has_all_that_git_tracks_and_nothing_that_it_ignores(tree):
    def listed(*options):
        command = ["git", "-c", f"safe.directory={ROOT}", "ls-files", "-z", *options]
        return set(subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1])

    assert listed() - listed("--deleted") - files_in(tree) == set(), "add to DIST_FILES"
    assert files_in(tree) - listed("--cached", "--others", "--exclude-standard") == set()


def test_the_tarball_does_not_depend_on_times_or_the_umask(tarball, tree):
    for path in tree.rglob("*"):
        path.chmod(path.stat().st_mode & 0o700)
        path.touch()
    make(tree, "dist", "BUILD=again")
    assert (tree / "again" / tarball.name).read_bytes() == tarball.read_bytes()


def test_the_package_has_the_tarballs_version(tree):
    version = re.match(r"pgsluice \((.*)\)", (tree / "debian/changelog").read_text())[1]
    assert tree.name == f"pgsluice-{version}"


def test_install_keeps_an_edited_configuration_and_uninstall_leaves_only_that(binary, tree):
    stage = tree.parent / "stage"
    prefix = stage / "opt/pool"
    # The binary under test stands in for a build.
    built = shutil.copy(binary, tree / "pgsluice")
    options = [f"BUILD={tree}", "VARIANT=release", f"--old-file={built}", f"DESTDIR={stage}",
               "PREFIX=/opt/pool", "SYSCONFDIR=/opt/etc"]

    make(tree, "install", *options)
    assert "pool_mode" in (prefix / "share/man/man5/pgsluice.ini.5").read_text()
    assert "/opt/etc/pgsluice" in (prefix / "share/man/man1/pgsluice.1").read_text()
    unit = (prefix / "lib/systemd/system/pgsluice.service").read_text()
    assert "ExecStart=/opt/pool/bin/pgsluice /opt/etc/pgsluice/pgsluice.ini\n" in unit
    assert files_in(prefix) >= {
        "lib/systemd/system/pgsluice.socket",
        "share/bash-completion/completions/pgsluice",
        "share/pgsluice/grafana-dashboard.json",
        "share/pgsluice/prometheus-alerts.yml",
        "share/zsh/site-functions/_pgsluice",
    }
    ini = stage / "opt/etc/pgsluice/pgsluice.ini"
    assert not os.stat(ini.with_name("userlist.txt")).st_mode & 0o007
    subprocess.run([prefix / "bin/pgsluice", "check", ini], cwd="/", env=environment(), check=True)

    ini.write_text("edited")
    make(tree, "install", *options)
    make(tree, "uninstall", *options)
    assert ini.read_text() == "edited"
    assert files_in(stage) == {"opt/etc/pgsluice/pgsluice.ini", "opt/etc/pgsluice/userlist.txt"}


def test_the_code_for_missing_libraries_compiles_without_warnings(tmp_path):
    """No variant that the other tests run leaves a library out."""
    objects = [tmp_path / "werror" / source.relative_to(ROOT).with_suffix(".o")
               for source in ROOT.glob("src/*/*.c")
               if re.search(r"WITH_(SYSTEMD|PAM|LDAP)", source.read_text())]
    assert objects
    make(ROOT, f"BUILD={tmp_path}", "VARIANT=werror", "SYSTEMD=no", "PAM=no", "LDAP=no", *objects)
