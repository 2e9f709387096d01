"""The status page, in headless Chromium."""

import time

import pytest

from support import wire
from support.browser import chromium
from support.pooler import ADMIN, ADMIN_PASSWORD
from support.process import reserved_port, wait_until

MARKUP = "<img src=x onerror=alert(1)><b id=made>&amp;"
TAG_MARKUP = "</code><script>alert(2)</script>"
INTERVAL = 2
POLLS = "performance.getEntriesByType('resource').filter(each => each.name.endsWith('/status'))"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_it_names_the_culprit_whose_markup_stays_text(start_pooler, web, browser):
    pooler = start_pooler(http_port=web.port, default_pool_size=1, hold_warning_time=1)
    waiter = pooler.connect(application_name="web")
    waiter.query("SELECT 1")
    browser.open(web.port, ADMIN, ADMIN_PASSWORD)
    assert browser.texts("h1") == ["All is well"]
    assert browser.driver.title.startswith("All is well")
    browser.wait_for("#hosts td", "up")
    browser.wait_for("#budgets td", "host")

    holder = pooler.connect(application_name=MARKUP)
    holder.query("BEGIN")
    holder.query(f"""SELECT 'secret' AS "<i>" /*route='{TAG_MARKUP}'*/""")
    waiter.send(wire.query("SELECT 1"))
    browser.wait_for("#verdict article:first-child .culprit", MARKUP)
    browser.wait_for("#verdict article:first-child dt", "Cure")
    assert browser.texts("h1") == ["Leaked connections"]
    browser.wait_for("#incidents td", MARKUP)
    for table in ("holders", "applications", "shapes"):
        browser.wait_for(f"#{table} td", MARKUP)
    for table in ("holders", "shapes"):
        browser.wait_for(f"#{table} td", f"route={TAG_MARKUP}")
        browser.wait_for(f"#{table} code", '"<i>"')
    assert browser.texts("main img, main script, main i, #made") == []
    assert "secret" not in browser.texts("main")[0]
    assert "All is well" not in browser.texts("main")[0] + browser.driver.title
    assert browser.texts("figcaption strong")[:2] == ["1 of 1", "1"]
    assert browser.run("return document.querySelector('.area.red').getBBox().height") > 0

    backgrounds = set()
    for width, scheme in ((360, "dark"), (1400, "light")):
        browser.emulate(width, 800, scheme)
        assert browser.run("return document.documentElement.scrollWidth") <= width
        backgrounds.add(browser.run("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert browser.complaints() == []


def test_it_says_what_keeps_clients_from_the_servers(start_pooler, web, browser):
    with reserved_port() as port:
        pooler = start_pooler({"app": f"host=127.0.0.1 port={port}"}, http_port=web.port,
                              auth_type="trust")
        pooler.console("PAUSE")
        browser.open(web.port, ADMIN, ADMIN_PASSWORD)
        assert browser.texts("h1") == ["Paused"]
        pooler.console("RESUME")
        with pooler.app().open_socket() as client:
            client.sendall(wire.startup({"user": "app", "database": "app"}, wire.PROTOCOL_3_0))
            browser.wait_for("#verdict", f"127.0.0.1:{port} is down")
    assert browser.complaints() == []


def test_it_says_when_the_pooler_is_gone_or_refuses_it(start_pooler, web, browser):
    pooler = start_pooler(http_port=web.port, stats_users="app")
    browser.open(web.port, "app", "app-secret")
    pooler.stop()
    browser.wait_for("body.stale h1", "The pooler is unreachable")
    assert "unreachable" in browser.driver.title
    pooler.start()
    browser.wait_for("body:not(.stale) h1", "All is well")
    pooler.settings["stats_users"] = None
    pooler.reload()
    browser.wait_for("body.stale h1", "The password is refused")


def test_it_does_not_poll_while_hidden_or_frozen(start_pooler, web, browser):
    start_pooler(http_port=web.port)
    browser.open(web.port, ADMIN, ADMIN_PASSWORD)
    browser.run("""
        window.changes = [];
        for (const kind of ["visibilitychange", "click"])
            addEventListener(kind, () => changes.push(performance.now()), {capture: true})""")

    def polls_between(first, last):
        return browser.run(f"return {POLLS}.filter(each => each.startTime > {first} + 1 && "
                           f"each.startTime < {last} - 1).length")

    def check_rest(begin, end):
        browser.run("changes.length = 0")
        begin()
        time.sleep(INTERVAL * 1.25)
        end()
        wait_until(lambda: browser.run("return changes.length") == 2, "the page to be told")
        wait_until(lambda: polls_between("changes[1] - 2", "Infinity"), "polling to go on")
        assert polls_between("changes[0]", "changes[1]") == 0

    def come_back(page=browser.driver.current_window_handle):
        browser.driver.close()
        browser.driver.switch_to.window(page)

    check_rest(lambda: browser.driver.switch_to.new_window("tab"), come_back)
    button = browser.driver.find_element("id", "freeze")
    check_rest(button.click, button.click)
