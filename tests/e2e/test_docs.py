"""The manual against the binary, and against itself."""

import re
import subprocess

from support import reference
from support.certificates import Authority
from support.pooler import ADMIN, Pooler

DOCS = reference.DOCS
README = DOCS.parent / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))


def outside_code(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", outside_code(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", outside_code(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_reference_pages_are_current(binary):
    for path, text in reference.pages(binary).items():
        assert path.read_text() == text, "run `make reference`"


def test_a_section_on_a_table_explains_exactly_its_columns(binary):
    with Pooler(binary, {}, {}) as pooler, pooler.endpoint(ADMIN).connect() as console:
        for command, page in reference.explanations().items():
            section = page.read_text().partition(f"# {command}\n")[2].partition("\n#")[0]
            first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", section))
            explained = set(re.findall(r"`(\w+)`", first_cells))
            assert explained == set(reference.columns(console, command)), command


def test_every_example_of_a_configuration_is_valid(binary, tmp_path):
    identity = Authority(tmp_path, "root").issue("pooler")
    identity.certificate.rename(tmp_path / "pooler.crt")
    identity.key.rename(tmp_path / "pooler.key")
    users = ("app", "looker", "pgsluice_monitor", "stats")
    (tmp_path / "userlist.txt").write_text("".join(f'"{user}" "secret"\n' for user in users))
    (tmp_path / "hba.conf").write_text("host all all all scram-sha-256\n")
    examples = [(page.name, example) for page in PAGES
                for example in re.findall(r"(?ms)^```ini\n(.*?)^```", page.read_text())]
    assert examples
    for name, example in examples:
        ini = tmp_path / "example.ini"
        ini.write_text("[databases]\npostgres = host=127.0.0.1\n[pgsluice]\n"
                       f"listen_addr = 127.0.0.1\nauth_file = userlist.txt\n{example}")
        check = subprocess.run([binary, "check", ini], cwd=tmp_path, capture_output=True, text=True)
        assert check.returncode == 0, f"{name}: {check.stderr}"


def test_every_link_leads_somewhere():
    broken = [f"{page.name}: {target.name}#{anchor}"
              for page in (README, *PAGES) for target, anchor in links(page)
              if not target.exists() or anchor and anchor not in anchors(target)]
    assert not broken


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links(README)} == set()


def test_the_architecture_names_files_that_exist():
    named = set(re.findall(r"`(\w+\.[ch])`", (DOCS / "architecture.md").read_text()))
    present = {path.name for top in ("src", "include") for path in (DOCS.parent / top).rglob("*")}
    assert named and named - present == set()
