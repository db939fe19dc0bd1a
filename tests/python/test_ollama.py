"""Ollama's API through its own client, and how long a server keeps its models."""

import json
from datetime import UTC, datetime, timedelta

import ollama
import pytest
from scripted import install_scripted
from serving import CHAT, Server, tool, user, wait_for

THINKER = ["<think>", "Hm.", "</think>", "Yes", " indeed."]
CALLER = ["<tool_call>", '{"name": "add", "arguments": {"a":\n2}}', "</tool_call>"]
FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
GREEDY = {"temperature": 0}


@pytest.fixture(scope="module")
def store(make_cli):
    cli = make_cli()
    install_scripted(cli, "thinker", THINKER, context=1024)
    install_scripted(cli, "caller", CALLER, context=4096)
    install_scripted(cli, "json:tiny", ['{"a":', " 1}"], special=FIM, context=1024)
    return cli


@pytest.fixture(scope="module")
def server(store):
    with Server(store, "--ctx", 2048) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return ollama.Client(server.url, trust_env=False)


def test_chat_whole_and_streamed(client, server):
    whole = client.chat("thinker:latest", user("Go."), options=GREEDY, think=True, logprobs=True, top_logprobs=2)
    assert (whole.message.thinking, whole.message.content) == ("Hm.", "Yes indeed.")
    assert (whole.model, whole.done, whole.done_reason, whole.eval_count) == ("thinker", True, "stop", 6)
    assert whole.total_duration >= whole.prompt_eval_duration + whole.eval_duration > 0
    assert [(entry.token, len(entry.top_logprobs)) for entry in whole.logprobs] == [("Yes", 2), (" indeed.", 2)]

    parts = list(client.chat("thinker", user("Go."), options=GREEDY, stream=True))
    assert "".join(part.message.thinking or "" for part in parts) == "Hm."
    assert "".join(part.message.content for part in parts) == "Yes indeed."
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    unasked = server.request("/api/chat", {"model": "thinker", "messages": user("Go.")})
    assert unasked.getheader("Content-Type") == "application/x-ndjson"


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_and_its_result(client, server, stream):
    tools = [tool("add", a={"type": "integer"})]
    answer = client.chat("caller", user("Go."), tools=tools, options=GREEDY, stream=stream)
    (message,) = [part.message for part in (answer if stream else [answer]) if part.message.tool_calls]
    assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [("add", {"a": 2})]

    history = [*user("Go."), message, {"role": "tool", "tool_name": "add", "content": "4"}]
    counted = client.chat("caller", history, options={"num_predict": 1})
    call = {"type": "function", "id": "1", "function": {"name": "add", "arguments": '{"a": 2}'}}
    same = [*user("Go."), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "4"}]
    usage = server.json(CHAT, {"model": "caller", "messages": same, "max_tokens": 1})["usage"]
    assert (counted.prompt_eval_count, counted.done_reason) == (usage["prompt_tokens"], "length")


def test_generate(client):
    templated = client.generate(
        "thinker", "Go.", system="Be brief.", options={**GREEDY, "stop": ["deed"], "num_ctx": 9}
    )
    assert (templated.thinking, templated.response) == ("Hm.", "Yes in")
    raw = client.generate("json:tiny", "Go.", raw=True, options=GREEDY)
    assert (raw.response, raw.prompt_eval_count) == ('{"a": 1}', 3)
    assert client.generate("json:tiny", "ab", suffix="c", options=GREEDY).prompt_eval_count == 6
    assert isinstance(json.loads(client.generate("json:tiny", "Go.", format="json", options=GREEDY).response), dict)
    assert client.generate("thinker", "Go.", format={"const": 7}, think=False, options=GREEDY).response.strip() == "7"


def test_old_turns_give_way_to_the_window(client, server):
    messages = [*user("a" * 2000), {"role": "assistant", "content": "b"}, *user("Go.")]
    assert client.chat("thinker", messages).prompt_eval_count < 100
    kept = server.json("/api/chat", {"model": "thinker", "messages": messages, "truncate": False}, status=400)
    assert "too long" in kept["error"]


def test_tags_show_and_version(client, server):
    models = client.list().models
    assert [model.model for model in models] == ["caller", "json:tiny", "thinker"]
    assert len({model.digest for model in models}) == 3
    assert abs(models[0].modified_at - datetime.now(UTC)) < timedelta(hours=1)
    assert (models[0].details.family, models[0].details.quantization_level) == ("llama", "f16")
    shown = client.show("thinker")
    assert shown.capabilities == ["completion", "tools", "thinking"]
    # Each model has its own window, up to --ctx.
    assert [each.modelinfo["llama.context_length"] for each in (shown, client.show("caller"))] == [1024, 2048]
    # Two tables of 320 rows, seven square matrices and three norms, all 64 wide.
    assert shown.modelinfo["general.parameter_count"] == 64 * (2 * 320 + 7 * 64 + 3)
    assert server.json("/api/version")["server"].startswith("coppice-")


def test_errors_have_ollamas_shape(client, store, tmp_path):
    path = str(next((store.home / "models").glob("thinker*")))
    for action, status, cause in [
        (lambda: client.chat("nobody", user("Go.")), 404, "not installed"),
        (lambda: client.show(path), 404, "not installed"),
        (lambda: client.generate(str(tmp_path)), 404, "not installed"),
        (lambda: client.generate("smollm2:135m"), 404, "not installed"),
        (lambda: client.pull("smollm2:135m"), 404, "no route"),
        (lambda: client.generate("thinker", "Go.", keep_alive="soon"), 400, "keep_alive must be a time"),
        (lambda: client.generate("thinker", "Go.", context=[1]), 400, "context"),
        (lambda: client.chat("thinker", [{"role": "user", "images": [b"png"]}]), 400, "images"),
    ]:
        with pytest.raises(ollama.ResponseError) as caught:
            action()
        assert caught.value.status_code == status
        assert cause in caught.value.error


def test_keep_alive_and_ps(store):
    with Server(store, "--api-key", "sesame") as server:
        client = ollama.Client(server.url, trust_env=False, headers={"Authorization": "Bearer sesame"})
        ps = ["ps", "--port", server.port, "--api-key", "sesame"]
        assert "--api-key" in store.error(*ps[:3])
        assert (store(*ps).stdout, client.ps().models) == ("", [])
        assert client.generate("thinker", keep_alive="1h30m").done_reason == "load"
        client.chat("caller", user("Go."), keep_alive=-1)
        client.chat("json:tiny", user("Go."))
        rows = [line.split() for line in store(*ps).stdout.splitlines()]
        assert [[row[0], *row[3 : row.index("cpu")]] for row in rows[1:]] == [
            ["json:tiny", "1024", "in", "10", "min"],
            ["caller", "4096", "never"],
            ["thinker", "1024", "in", "90", "min"],
        ]
        thinker = client.ps().models[-1]
        assert abs(thinker.expires_at - datetime.now(UTC) - timedelta(minutes=90)) < timedelta(minutes=5)
        assert (thinker.size > 0, thinker.size_vram, thinker.context_length) == (True, 0, 1024)
        assert client.generate("caller", keep_alive=0).done_reason == "unload"
        assert [model["name"] for model in store.json(*ps)["models"]] == ["json:tiny", "thinker"]
    assert "no server answers" in store.error(*ps)


def test_an_idle_model_is_unloaded_and_comes_back(store):
    with Server(store, "thinker", "--keep-alive", "50ms") as server:
        for times in (1, 2):
            wait_for(lambda times=times: server.log.count("Unloading thinker") >= times)
            assert server.json("/props")["is_sleeping"]
            assert (
                server.json(CHAT, {"messages": user("Go."), **GREEDY})["choices"][0]["message"]["content"]
                == "Yes indeed."
            )
