"""The chat page, in headless Chromium."""

import json
import random
import shutil
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import Page
from cloud_mock import mock_service, streamed
from other_user import connect_as_another_user, needs_root
from reciter import THOUGHT, write_reciter
from scripted import install_scripted
from selenium.webdriver.common.keys import Keys
from serving import Server, user, wait_for
from tiny_towers import TinySeer, data_of, picture

MARKDOWN = "**Bold** <img src=x onerror=\"document.title='hit'\"> [a](javascript:x) ![b](/health)"
MARKDOWN += "\n\n```py\nif a < b: go()\n```"
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}<|im_start|>:<think>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with Page(tmp_path_factory.mktemp("downloads")) as browser:
        yield browser


@pytest.fixture(scope="module")
def counter(make_cli):
    """A server whose model says "One two three.", in a window of 256 tokens, which are bytes."""
    cli = make_cli()
    install_scripted(cli, "counter", ["One", " two", " three."], context=256)
    with Server(cli, "--no-browser", "--temperature", 0, "--threads", 1, command="app") as server:
        server.chats = cli.home / "chats"
        yield server


@pytest.fixture
def app(counter):
    shutil.rmtree(counter.chats, ignore_errors=True)
    return counter


def write_chat(app, name, *texts, **fields):
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    app.chats.mkdir(exist_ok=True)
    chat = {"version": 1, "revision": 1, "title": name, "messages": messages, **fields}
    (app.chats / f"{name}.json").write_text(json.dumps(chat))


def saved_texts(app):
    """Of the one chat that is saved."""
    (chat,) = app.json("/app/chats")
    return [message["content"] for message in app.json(f"/app/chats/{chat['id']}")["messages"]]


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
        wait_for(lambda: page.texts("article.user .body") == page.texts("#chats .title") == ["<b>Hi</b>"])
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
        page.visit(SimpleNamespace(url=f"http://127.0.0.1:{relay.server_address[1]}"))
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
        assert "memory that is free here" in page.one("#recommended .hint").text
        hub.statuses = [(429, {"Retry-After": 2})]
        page.one("[data-model='smollm2:135m']").click()
        wait_for(lambda: any("waiting 2 s for the hub's rate limit" in text for text in page.texts(".hint")))
        wait_for(lambda: page.texts("#installed li > div") == ["smollm2:135m"])
        assert page.texts("#open-models") == ["smollm2:135m"]
        page.press("Use")
        wait_for(lambda: page.switch_to.active_element.send_keys("a") or page.one("#prompt").get_attribute("value"))


def test_recommendations_fit_the_memory(cli):
    def recommended(memory):
        with Server(cli, "--memory", memory) as server:
            models = server.json("/app/models")
        fitting = {entry["model"] for entry in models["catalogue"] if entry["fits"]}
        names = [entry["model"] for entry in models["recommended"]]
        assert fitting.issuperset(names)
        return names

    assert (recommended("300M"), recommended("600M"), recommended("1G")) == ([], ["smollm2:135m"], ["smollm2:360m"])
    assert recommended("6G") == ["smollm2:1.7b", "qwen3.5:4b"]


def test_a_repo_and_a_folder_are_installed_and_removed(page, cli, hub, tmp_path):
    folder = tmp_path / "My modèle"
    folder.mkdir()
    write_reciter(folder, TEMPLATE, {})
    hub.publish({file.name: file.read_bytes() for file in folder.iterdir()})
    (tmp_path / "notes.gguf").write_text("No model")
    with Server(cli, "--no-browser", command="app") as server:
        page.get(server.url)
        page.one("#source").send_keys(str(folder), Keys.ENTER)
        assert "owner/name" in page.one("#installs .failed").text
        page.one("#source").send_keys(f"https://huggingface.co/{hub.repo}", Keys.ENTER)
        wait_for(lambda: page.texts("#installed li > div") == [hub.repo])
        page.choose_files("choose-folder", folder)
        wait_for(lambda: page.texts("#open-models") == ["My mod_le"])
        page.choose_files("choose-file", tmp_path / "notes.gguf")
        wait_for(lambda: any("notes.gguf" in text for text in page.texts("#installs .failed")))
        assert list((cli.home / "uploads").iterdir()) == []

        page.one("[aria-label='Remove My mod_le']").click()
        page.switch_to.alert.accept()
        wait_for(lambda: page.texts("#open-models") == [hub.repo])
    assert [model["model"] for model in cli.json("list")["models"]] == [hub.repo]


def test_no_request_names_a_path_and_only_the_owner_changes_models(cli, hub, tmp_path, monkeypatch):
    write_reciter(tmp_path, TEMPLATE, {})
    cli("pull", tmp_path, "--name", "kept")
    shutil.copytree(tmp_path, cli.home / "local/model")
    monkeypatch.chdir(cli.home)
    with Server(cli, "--allow-origin", "*") as server:
        changes = [
            ("/app/install", {"model": hub.repo}, "POST"),
            ("/app/install", {"upload": "a"}, "POST"),
            ("/app/uploads/0/a/b", b"x", "PUT"),
            ("/app/uploads/a", None, "DELETE"),
            ("/app/models/kept", None, "DELETE"),
            ("/app/search", {"text": "a"}, "POST"),
        ]
        for change in changes:
            assert "only the user who started" in server.refusal(*change, status=403, Origin="http://localhost:3000")
        assert hub.requests == []
        for name in (str(tmp_path), "../local/model", "a/../../models", "..", "C:\\a", "a/b/c/d", ""):
            server.refusal("/app/install", {"upload": name})
            server.refusal(f"/app/uploads/0/{name}", b"x", "PUT")
        server.refusal("/app/uploads/..%2Fmodels", None, "DELETE")
        server.refusal("/app/uploads/5/a/b", b"x", "PUT", status=409)
        server.refusal("/app/models/..%2Fmodels%2Fkept", None, "DELETE", status=404)
        assert '"error"' in server.request("/app/install", {"model": "local/model"}).text
        assert hub.requests, "it is a repo's name, whatever folders there are"
    assert [model["model"] for model in cli.json("list")["models"]] == ["kept"]


MATHS = r"""Roots \( x_1 * x_2 \), $a*b$ and $ \vec{v} $:

\[ \sum_{i=1}^{2} a_i \\[2pt]
= b \]

> $$\begin{pmatrix} 1 \\
> 2 \end{pmatrix}$$

\begin{align*}a&=b\\c&=d\end{align*}

2*3*4 is not x**2 + y**2, *but* costs $5 or $10 in `$HOME$` and $PWD/$USER.

```python
def f(a): return "$a$ <b>" * 2*3*4
```

    \(indented\)

| a | b |
|---|---|
| $|x|$ | one<br>two |

$\text{<img src=x>}$ $\href{/health}{x}$ $\nonsense{<b>}$ &#xE000;0&#xE001;
"""


def test_maths_and_code_are_typeset_and_stay_text(page, app):
    write_chat(app, "maths", "Hi", MATHS)
    page.get_log("browser")
    page.visit(app, "maths")
    wait_for(lambda: page.texts(".token.keyword") == ["def", "return"])
    assert page.texts(".maths annotation") == [
        " x_1 * x_2 ",
        "a*b",
        r" \vec{v} ",
        " \\sum_{i=1}^{2} a_i \\\\[2pt]\n= b ",
        "\\begin{pmatrix} 1 \\\\\n 2 \\end{pmatrix}",
        r"\begin{align*}a&=b\\c&=d\end{align*}",
        "|x|",
        r"\text{<img src=x>}",
        r"\href{/health}{x}",
    ]
    assert "2*3*4 is not x**2 + y**2, but costs $5 or $10 in $HOME$ and $PWD/$USER." in page.texts(".body p")
    assert page.texts("pre") == ['def f(a): return "$a$ <b>" * 2*3*4\n', "\\(indented\\)\n"]
    assert (page.texts(".body em"), page.texts(".maths")[-1]) == (["but"], r"$\nonsense{<b>}$")
    assert (page.texts("#log img, #log b, #log a"), len(page.texts("td br"))) == ([], 1)
    assert page.execute_script("return document.querySelector('.strut').style.height")
    assert page.execute_script(
        "return document.fonts.load('1em KaTeX_Math').then(() => document.fonts.ready).then(() => true)"
    )
    assert page.get_log("browser") == []  # Nothing is missing, or against the page's policy.


def test_markdown_that_nests_too_deeply_for_a_browser_is_refused(app):
    assert app.json("/app/markdown", {"text": "> " * 90 + "a"})["html"].count("<blockquote>") == 90
    for text in ("> " * 200 + "a", "- " * 200 + "a", "*a " * 200 + "a* " * 200):
        assert "more than 100 levels" in app.refusal("/app/markdown", {"text": text})


RANDOM_REPLIES = r"""
const { renderMarkdown } = await import("/app/files/markdown.js");
const problems = [];
for (const text of arguments[0]) {
  const { nodes, typesetting } = await renderMarkdown(text);
  await typesetting;
  const words = (all) => new Set(all.match(/w\d+w/g)).size;
  const shown = nodes.textContent;
  if (/\uE000/.test(shown) || nodes.querySelector("img") || words(shown) < words(text)) problems.push(text);
}
return problems;
"""


def test_no_random_reply_loses_a_word_or_gains_an_element(page, app):
    marks = [
        *"$$*`_ \n\\{}|",
        "$$",
        "\n\n",
        "\\(",
        "\\)",
        "\\[",
        "\\]",
        "\n```\n",
        "\n> ",
        "\n    ",
        "<br>",
        "<img src=x>",
    ]
    dice = random.Random(1)
    texts = ["".join(dice.choice([dice.choice(marks)] * 3 + [f"w{at}w"]) for at in range(60)) for _ in range(150)]
    page.visit(app)
    assert page.execute_script(RANDOM_REPLIES, texts) == []


def test_text_files_are_attached_and_others_refused_by_name(page, app, tmp_path):
    files = {
        "notes.md": "\ufeffa\r\n```\r\né\r\n".encode(),
        "photo.png": b"\x89PNG\r\n",
        "wide.txt": "text".encode("utf-16-le"),
        "huge.log": b"x" * (2**20 + 1),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    page.visit(app)
    page.choose_files("attach", *(tmp_path / name for name in files))
    problem = page.one("#problem").text
    assert [
        text in problem
        for text in ("photo.png cannot be read as a picture", "wide.txt is not", "huge.log is too large")
    ] == [True] * 3
    page.say("Well?")
    assert saved_texts(app) == ["File: notes.md\n````\na\n```\né\n````\n\nWell?", "One two three."]
    assert (page.one(".user .body").text, page.texts("#attachments li")) == ("notes.md\nWell?", [])


GIVE_FILE = """const [kind, data, type] = arguments;
const files = new DataTransfer();
files.items.add(new File([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))], "a", { type }));
const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
document.getElementById("prompt").dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));"""


def test_pictures_are_pasted_and_dropped_and_kept_with_the_chat(page, cli, tmp_path):
    cli("pull", TinySeer("gemma4_moe", tmp_path).folder, "--name", "seer")
    small, large = data_of(picture(60, 40)), data_of(picture(2400, 300))
    with Server(cli, "--no-browser", "--max-tokens", 2, command="app") as server:
        page.visit(server)
        for count, (kind, data) in enumerate([("paste", small), ("drop", large)], 1):
            page.execute_script(GIVE_FILE, kind, data, "image/png")
            wait_for(lambda count=count: len(page.texts("#attachments img")) == count)
        page.say("Well?")
        (chat,) = server.json("/app/chats")
        asked, answered = server.json(f"/app/chats/{chat['id']}")["messages"]
        assert asked["images"][0].endswith(small) and answered["window"]["tokens"] > 100
        page.visit(server, chat["id"])
        widths = "return [...document.querySelectorAll('.user img')].map((image) => image.naturalWidth)"
        wait_for(lambda: page.execute_script(widths) == [60, 2048])


def test_a_full_window_drops_old_turns_and_a_refused_message_comes_back(page, app):
    page.visit(app)
    assert page.one("#context").text.endswith("0 of 256 tokens")
    long = "x" * 300
    page.say(long)
    assert "too long" in page.one("#problem").text
    assert (page.one("#prompt").get_attribute("value"), page.bodies(), app.json("/app/chats")) == (long, [], [])

    page.one("#prompt").clear()
    questions = [f"Question {number} {'.' * 30}" for number in range(4)]
    page.say(questions[0])
    used = app.chat(user(questions[0]), model="counter")["total_tokens"]
    assert page.one("#context").text.endswith(f"{used} of 256 tokens")
    for question in questions[1:]:
        page.say(question)
    assert "oldest 4 messages" in page.one("#notice").text
    assert len(page.texts("article.dropped")) == 4
    assert saved_texts(app) == [text for question in questions for text in (question, "One two three.")]


def test_a_released_chat_is_continued_renamed_and_loses_a_message(page, app):
    app.chats.mkdir()
    shutil.copy(Path(__file__).parent / "released/chat_1.json", app.chats / "old.json")
    released = app.json("/app/chats/old")
    page.visit(app, "old")
    wait_for(lambda: page.bodies() == ["Why tea? 漢", 'It is "warm".'])
    page.press("Continue")
    page.settle()
    question, answer = app.json("/app/chats/old")["messages"]
    assert (question, answer["content"]) == (released["messages"][0], 'It is "warm".\nOne two three.')
    assert (answer["reasoning_content"], answer["drafts"][0], "ending" in answer) == ("Hm.", [3, 5], False)

    page.one("[aria-label^=Rename]").click()
    page.switch_to.alert.send_keys("Tea")
    page.switch_to.alert.accept()
    wait_for(lambda: page.texts("#chats .title") == ["Tea"])
    page.press("Delete")
    page.switch_to.alert.accept()
    wait_for(lambda: saved_texts(app) == page.bodies() == ["Why tea? 漢"])


def test_a_thousand_chats_are_searched_and_a_long_one_opens_at_its_end(page, app):
    for number in range(999):
        write_chat(
            app, f"chat-{number}", "Hi", "An <img src=x> ÉCLAIR (a.b) here" if number == 7 else "An éclair (axb)"
        )
    write_chat(app, "long", *(f"**{number}**: $x^{{{number}}}$" for number in range(200)))
    page.visit(app, "long")
    wait_for(lambda: (len(page.texts("#chats li")), len(page.texts(".katex"))) == (1000, 100))
    wait_for(lambda: page.execute_script("return log.scrollHeight - log.scrollTop - log.clientHeight < 2"))
    page.one("#search").send_keys("éclair (a.")
    wait_for(lambda: page.texts("#chats .title") == ["chat-7"])
    assert (page.texts("#chats p"), page.texts("#chats mark")) == (["An <img src=x> ÉCLAIR (a.b) here"], ["ÉCLAIR (a."])
    assert page.texts("#chats img") == []


def test_a_reply_goes_on_while_another_chat_is_open(page, cli):
    def once_released():
        assert release.wait(120)
        yield from streamed({"content": "Late"})

    release = threading.Event()
    with mock_service(once_released()) as service:
        cli.env |= {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{service.server_port}/v1",
            "OPENAI_API_KEY": "",
            "no_proxy": "*",
        }
        with Server(cli, "openai:slow") as server:
            page.visit(server)
            page.one("#prompt").send_keys("First", Keys.ENTER)
            wait_for(lambda: service.received and not service.answers)
            page.press("New chat")
            page.say("Second")
            wait_for(lambda: (page.bodies(), page.texts("#chats .busy .title")) == (["Second", "Hi"], ["First"]))
            release.set()
            wait_for(lambda: not page.texts("#chats .busy"))
            assert page.bodies() == ["Second", "Hi"]
            page.press("First")
            wait_for(lambda: page.bodies() == ["First", "Late"])
