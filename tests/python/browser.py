"""Drives the chat page in headless Chromium."""

import shutil
from contextlib import suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.keys import Keys
from serving import wait_for


class Page(webdriver.Chrome):
    def __init__(self, downloads):
        options = webdriver.ChromeOptions()
        for flag in (
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--window-size=1100,720",
        ):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.downloads = downloads

    def one(self, selector, by="css selector"):
        """The last that is shown, once there is one."""

        def shown():
            with suppress(StaleElementReferenceException):  # The page has just replaced it.
                return [found for found in self.find_elements(by, selector) if found.is_displayed()]

        return wait_for(shown)[-1]

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def press(self, label):
        self.one(f"//button[.='{label}']", "xpath").click()

    def visit(self, server, chat=""):
        self.get("about:blank")
        self.get(f"{server.url}/#{chat}")
        wait_for(lambda: self.texts("#open-models") != ["Choose a model"])

    def settle(self):
        wait_for(lambda: self.texts("#log[aria-busy=false]"))

    def say(self, text):
        self.one("#prompt").send_keys(text, Keys.ENTER)
        self.settle()

    def bodies(self):
        return [text.strip() for text in self.texts("article .body")]

    def choose_files(self, button, *paths):
        self.find_element("id", f"{button}-input").send_keys("\n".join(map(str, paths)))
