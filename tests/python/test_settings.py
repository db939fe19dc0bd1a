"""The settings file."""

import pytest
from scripted import install_scripted
from serving import CHAT, Server, user

SETTINGS = """\
# For all models
temperature = 0
max-tokens = 1
ctx = 2048
stop = ["never", "three"]
queue = 3

[models."long:tiny"]
max_tokens = 4
keep-alive = "2h"
chat-template-kwargs = { enable_thinking = false }
stop = []
"""
PIECES = ["one", " two", " three", " four", " five"]


@pytest.fixture(scope="module")
def installed(make_cli):
    cli = make_cli()
    install_scripted(cli, "short", PIECES, context=1024)
    install_scripted(cli, "long:tiny", PIECES, context=4096)
    return cli


@pytest.fixture
def store(installed):
    (installed.home / "settings.toml").write_text(SETTINGS)
    return installed


def test_flags_override_a_models_settings_which_override_those_for_all(store, tmp_path):
    assert store("run", "short", "Go.").stdout == "one\n"
    assert store("run", "short", "Go.", "--max-tokens", 9).stdout == "one two \n"
    assert store("run", "short", "Go.", "--max-tokens", 9, "--stop", "five").stdout == "one two three four \n"
    assert store("run", "long:tiny", "Go.").stdout == "one two three four\n"
    assert store("run", "long:tiny", "Go.", "--max-tokens", 2).stdout == "one two\n"
    assert store("chat", "long:tiny", stdin="Go.\n").stdout == "one two three four\n"
    (tmp_path / "request.json").write_text('{"messages": [{"role": "user", "content": "Go."}], "max_tokens": 2}')
    assert store("run", "short", "--messages-file", tmp_path / "request.json").stdout == "one two\n"


def test_a_server_gives_each_model_its_own(store):
    with Server(store) as server:
        assert [model["max_model_len"] for model in server.json("/v1/models")["data"]] == [2048, 1024]
        replies = [server.json(CHAT, {"model": name, "messages": user("Go.")}) for name in ("short", "long:tiny")]
        assert [reply["choices"][0]["message"]["content"] for reply in replies] == ["one", "one two three four"]
        assert server.chat(user("Go."), model="long:tiny", max_tokens=2)["content"] == "one two"
        assert server.json("/apply-template", {"model": "long:tiny", "messages": user("")})["prompt"].endswith(
            "</think>\n"
        )
        (store.home / "settings.toml").write_text(f"port = {server.port}")
        assert [round(model["seconds_left"] / 600) for model in store.json("ps")["models"]] == [12, 1]


def test_a_window_that_memory_cannot_hold_is_shortened(store):
    install_scripted(store, "vast", PIECES, context=1 << 20)
    (store.home / "settings.toml").write_text('ctx = 1_000_000\n[models.vast]\nmemory = "200M"')
    with Server(store) as server:
        server.json(CHAT, {"model": "vast", "messages": user("Go."), "max_tokens": 1})
        assert 1000 < server.json("/props?model=vast")["default_generation_settings"]["n_ctx"] < 1_000_000
        assert server.metric("memory_budget_bytes") == 200 << 20
    assert "the smallest that works is --memory" in store.error("serve", "vast", "--port", 0)
    store("rm", "vast")


def test_a_file_saved_on_windows_is_the_same(store):
    (store.home / "settings.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    assert store("run", "long:tiny", "Go.").stdout == "one two three four\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\ntemperatur = 1", "line 3: there is no setting temperatur"),
        ("top-p = 2", "line 1: --top-p must be a number from 0 to 1"),
        ("\nmemory = 8G", "line 2: "),
        ("ctx = [1024, 2048]", "line 1: ctx takes one value"),
        ("top_k = 1\ntop-k = 2", "line 1: top_k is set twice"),
        ("[models.other]\nport = 1", "line 2: port is for the whole server"),
        ("[short]\nctx = 512", 'line 1: a model\'s settings go under a line such as [models."NAME"]'),
        ("[models.qwen3.5]\nctx = 512", "with the quotes"),
        ("seed = 2024-01-01", "line 1: expected a text, a number"),
        ("a." * 50_000 + "a = 1", "line 1: it is longer than 2048 bytes"),
        ("#\n" * 200_000, "settings.toml"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_its_line(store, text, cause):
    (store.home / "settings.toml").write_text(text)
    message = store.error("run", "short", "Go.")
    assert "settings.toml" in message
    assert cause in message
    assert "short" in store("list").stdout
