"""A real browser without a network, in the hands of someone who has only the report's file."""

import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests import chromium

SCREENS = {"laptop": (1366, 768), "phone": (375, 667)}
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# What sticks out of the window, unless a box that scrolls sideways holds it. Figures never may.
_CUT_OFF = """return [...document.querySelectorAll("header *, nav *, main *:not(svg *, option)")]
    .filter((each) => each.matches("img:not(.enlarged), svg") || !each.closest(".scrolls"))
    .filter((each) => each.getBoundingClientRect().right > arguments[0] + 1)
    .map((each) => each.cloneNode().outerHTML.slice(0, 80))"""


@contextmanager
def started():
    found = chromium.find()
    options = webdriver.ChromeOptions()
    options.binary_location = found.browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # As root it does not start with one.
    # Given both programs, Selenium looks for neither and downloads nothing.
    service = webdriver.ChromeService(found.driver, env=found.environment)
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Reader:
    def __init__(self, driver, file, screen):
        self.driver, self.file = driver, file
        self.width, height = SCREENS[screen]
        size = {"width": self.width, "height": height, "deviceScaleFactor": 1}
        driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride", size | {"mobile": screen == "phone"}
        )

    def open(self, address=None):
        """Anew, as from a message."""
        self.driver.get("about:blank")
        self.driver.get(address or self.file.as_uri())

    def until(self, condition):
        return WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def settle(self):
        """A page is shown once the event of its new address has been handled."""
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return [text.replace("\xa0", " ") for text in self.driver.execute_script(script, selector)]

    def rows(self, table):
        return [row.split("\t") for row in self.texts(f"{table} tr") if row]

    @property
    def text(self):
        return self.texts("main")[0]

    def press(self, element):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        self.settle()

    def click(self, text, within="main"):
        self.press(self.one(within).find_element(By.PARTIAL_LINK_TEXT, text))

    def back(self):
        self.driver.back()
        self.settle()

    def search(self, words):
        """The names that it finds. The words are pasted, which is quicker than typing them."""
        self.driver.execute_script(
            "const b = document.querySelector('#search'); b.focus(); b.select()"
        )
        self.driver.execute_cdp_cmd("Input.insertText", {"text": words})
        self.settle()
        return self.texts(".list a")

    def chart(self):
        """Each point that is drawn, from the chart's own data."""
        script = """const layer = [...document.querySelectorAll(".chart .role-mark")].pop();
            return [...(layer?.children ?? [])].map((mark) => mark.__data__.datum)"""
        return self.until(lambda: self.driver.execute_script(script))

    def cut_off(self):
        return self.driver.execute_script(_CUT_OFF, self.width)

    def errors(self):
        """Since the last call. A request that fails for want of a network is one."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
