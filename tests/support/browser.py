"""Headless Chromium, driven by Selenium."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

from .process import PATIENCE, wait_until

FLAGS = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
         "--disable-component-update --disable-sync --disable-dev-shm-usage").split()


class Browser:
    def __init__(self, driver: WebDriver) -> None:
        self.driver = driver

    def open(self, port: int, user: str, password: str) -> None:
        """Loads a status page, and waits for its first figures."""
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(f"http://{user}:{password}@127.0.0.1:{port}/")
        self.wait_for("#tables h2", "Pools")

    def run(self, script: str, *arguments: object) -> object:
        return self.driver.execute_script(script, *arguments)  # type: ignore[no-untyped-call]

    def texts(self, selector: str) -> list[str]:
        """Of every match, at one instant."""
        found = self.run(
            "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)",
            selector)
        assert isinstance(found, list)
        return found

    def wait_for(self, selector: str, text: str) -> None:
        try:
            wait_until(lambda: any(text in each for each in self.texts(selector)),
                       f"{text!r} in {selector}")
        except TimeoutError as error:
            error.add_note(f"found {self.texts(selector)}, after {self.complaints()}")
            raise

    def complaints(self) -> list[str]:
        """Exceptions, failed requests and breaches of policy since the last call."""
        entries = self.driver.get_log("browser")  # type: ignore[no-untyped-call]
        return [entry["message"] for entry in entries]

    def emulate(self, width: int, height: int, scheme: str) -> None:
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program, driver_program = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver_program, "chromium and chromedriver must be on PATH"
    options = Options()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # Chromium does not start as root with its sandbox on.
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)  # type: ignore[no-untyped-call]
    with WebDriver(service=Service(driver_program), options=options) as driver:
        driver.set_page_load_timeout(3 * PATIENCE)
        yield Browser(driver)
