"""The chat page, in headless Chromium."""

import json
import shutil
import socket
import socketserver
import threading
from contextlib import suppress

import pytest
from other_user import connect_as_another_user, needs_root
from reciter import THOUGHT, write_reciter
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from serving import Server, wait_for

MARKDOWN = "**Bold** <img src=x onerror=\"document.title='hit'\"> [a](javascript:x) ![b](/health)"
MARKDOWN += "\n\n```py\nif a < b: go()\n```"
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}<|im_start|>:<think>"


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
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.downloads = downloads

    def one(self, selector):
        return wait_for(
            lambda: [found for found in self.find_elements("css selector", selector) if found.is_displayed()]
        )[-1]

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def press(self, label):
        wait_for(lambda: [b for b in self.find_elements("xpath", f"//button[.='{label}']") if b.is_displayed()])[
            -1
        ].click()

    def visit(self, server):
        self.get(server.url)
        wait_for(lambda: self.texts("#open-models") != ["Choose a model"])

    def settle(self):
        wait_for(lambda: self.texts("#log[aria-busy=false]"))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with Page(tmp_path_factory.mktemp("downloads")) as browser:
        yield browser


def test_markdown_is_rendered_and_a_models_html_stays_text(page, cli, tmp_path):
    write_reciter(
        tmp_path, TEMPLATE, {"<think>": THOUGHT, THOUGHT: "</think>", "</think>": MARKDOWN, MARKDOWN: "<|im_end|>"}
    )
    cli("pull", tmp_path, "--name", "reciter", "--quant", "f16")
    with Server(cli, "--no-browser", "--temperature", 0, command="app") as server:
        page.visit(server)
        page.switch_to.active_element.send_keys("<b>Hi</b>", Keys.ENTER)
        page.settle()
        wait_for(lambda: page.texts("article strong") == ["Bold"])
        assert page.texts("article.user .body") == page.texts("#chats .title") == ["<b>Hi</b>"]
        assert "<img src=x" in page.one(".assistant .body").text
        assert (page.texts("#log img, #log b, #log a[href^=javascript]"), page.title) == ([], "Coppice")
        assert page.one("details").text == "Thought"
        page.one("summary").send_keys(Keys.ENTER)
        assert THOUGHT in page.one("details").text
        page.set_permissions("clipboard-read", "granted")
        page.one(".code button").click()
        wait_for(lambda: page.execute_script("return navigator.clipboard.readText()") == "if a < b: go()\n")


def test_a_chat_is_stopped_edited_regenerated_exported_and_survives_a_kill(page, small):
    with Server(small, "--no-browser", command="app") as server:
        page.visit(server)
        page.press("Settings")
        for name, value in {"system": "Be brief.", "temperature": "0", "max_tokens": "2000"}.items():
            page.one(f"[name={name}]").send_keys(value)
        page.switch_to.active_element.send_keys(Keys.ESCAPE)
        page.one("#prompt").send_keys("Count from 1 to 900: 1, 2, 3, 4, 5, 6,", Keys.ENTER)
        wait_for(lambda: "tokens per pass" in page.one("#figures").text)
        page.switch_to.active_element.send_keys(Keys.ESCAPE)
        page.settle()
        wait_for(lambda: server.metric("requests_running") == 0)

        page.press("Edit")
        page.one("article textarea").clear()
        page.one("article textarea").send_keys("What is the capital of France?", Keys.ENTER)
        wait_for(lambda: "Paris" in "".join(page.texts(".assistant .body")))
        page.settle()
        passes = server.metric("target_passes_total")
        page.press("Regenerate")
        wait_for(lambda: server.metric("target_passes_total") > passes)
        page.settle()
        assert "of memory" in page.one("#figures").text
        page.one("#tint").send_keys(Keys.SPACE)
        assert wait_for(lambda: page.texts("mark"))

        page.press("Export")
        page.press("As JSON")
        (exported,) = wait_for(lambda: list(page.downloads.glob("*.json")))
        wait_for(lambda: exported.stat().st_size)
        messages = json.loads(exported.read_text())["messages"]
        assert [message["role"] for message in messages] == ["system", "user", "assistant"]
        (saved,) = server.json("/app/chats")
        stale = {"title": "Another window's", "revision": 0, "messages": []}
        server.refusal(f"/app/chats/{saved['id']}", stale, "PUT", status=409)
        server.process.kill()
        server.process.wait()
    with Server(small, "--no-browser", command="app") as server:
        page.visit(server)
        page.one("#chats .title").send_keys(Keys.ENTER)
        wait_for(lambda: [text.strip() for text in page.texts(".body")] == [m["content"] for m in messages[1:]])


@needs_root
def test_another_user_can_chat_and_is_told_that_nothing_is_saved(page, cli, tmp_path):
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with connect_as_another_user(server.port) as onward:
                threading.Thread(target=copy, args=(onward, self.request), daemon=True).start()
                copy(self.request, onward)

    write_reciter(tmp_path, TEMPLATE, {"<think>": "</think>", "</think>": THOUGHT, THOUGHT: "<|im_end|>"})
    cli("pull", tmp_path, "--name", "reciter", "--quant", "f16")
    with Server(cli, "--temperature", 0) as server, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        page.get(f"http://127.0.0.1:{relay.server_address[1]}")
        assert "not saved" in page.one("#chats .hint").text
        page.one("#prompt").send_keys("Hi", Keys.ENTER)
        wait_for(lambda: THOUGHT.strip() in "".join(page.texts(".assistant .body")))
        relay.shutdown()
        assert server.json("/app/chats") == []


def test_a_first_visit_installs_from_the_catalogue(page, cli, hub, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    write_reciter(folder, TEMPLATE, {})
    hub.repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    hub.publish({file.name: file.read_bytes() for file in folder.iterdir()})
    with Server(cli, "--no-browser", command="app") as server:
        page.get(server.url)
        hub.statuses = [(429, {"Retry-After": 2})]
        page.one("[data-model='smollm2:135m']").click()
        wait_for(lambda: any("waiting 2 s for the hub's rate limit" in text for text in page.texts(".hint")))
        wait_for(lambda: page.texts("#installed li > div") == ["smollm2:135m"])
        assert page.texts("#open-models") == ["smollm2:135m"]
