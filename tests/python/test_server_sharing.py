"""Requests share the server's memory, queue and models, and none is hurt by another."""

import copy
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import install_scripted
from serving import CHAT, Server, user, wait_for
from soak import install_random, is_at_rest, resident_bytes

HELLO = {"messages": user("Hi"), "max_tokens": 1}
ENDLESS = {**HELLO, "max_tokens": 30_000, "ignore_eos": True, "stream": True}
UPLOAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n"


@pytest.fixture(scope="module")
def store(make_cli):
    cli = make_cli()
    install_random(cli, "tiny")
    return cli


def smallest_budget(cli, *args):
    """In MiB."""
    return int(re.search(r"--memory (\d+)M", cli.error("serve", *args, "--memory", "1M", "--port", 0))[1])


def many_logprobs(tokens):
    return {"max_tokens": tokens, "logprobs": True, "top_logprobs": 20}


def test_what_can_never_fit_is_refused_with_its_cause(store):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": json.dumps({"a": [{}] * 200_000})}}
    with Server(store, "tiny", "--memory", "128M", "--ctx", 4096) as server:
        for status, cause, body in (
            (413, "the body is larger than 8 MiB", b" " * (9 << 20)),
            (413, "its JSON", {"messages": user("a") * 100_000}),
            (413, "its JSON", b"\n" * (4 << 20) + b"?"),
            (413, "its JSON", {"messages": [{"role": "assistant", "tool_calls": [call]}, *user("a")]}),
            (400, "the prompt is too long", {"messages": user("a" * 1_000_000)}),
            (413, "16 replies of up to 4000 tokens and their logprobs", {**HELLO, **many_logprobs(4000), "n": 16}),
        ):
            message = server.refusal(CHAT, body, status=status)
            assert cause in message and "--memory" in message
        batch = {"prompt": ["a"] * 64, "stop": "a" * 1_000_000}
        assert "batch of prompts" in server.refusal("/v1/completions", batch, status=413)
        echoed = {"prompt": ["a" * 4000] * 64, "n": 16, "echo": True, "logprobs": 1, "max_tokens": 1}
        assert "its prompts' logprobs" in server.refusal("/v1/completions", echoed, status=413)
        assert server.json(CHAT, {**HELLO, **many_logprobs(10**9), "logit_bias": {"97": 100}, "stop": "aaa"})
        wait_for(lambda: is_at_rest(server))
        assert resident_bytes(server.process.pid, "VmHWM") < 128 << 20


def test_without_a_limit_of_its_own_a_reply_ends_where_its_memory_would(store):
    with Server(store, "tiny", "--memory", "128M", "--ctx", 4096) as server:
        body = {"prompt": ["a"] * 8, "n": 16, "logprobs": 20, "max_tokens": 10**9, "ignore_eos": True}
        answer = server.json("/v1/completions", body)
        lengths = {(choice["finish_reason"], len(choice["logprobs"]["tokens"])) for choice in answer["choices"]}
        assert (len(answer["choices"]), lengths) == (128, {("length", 11)})


def test_requests_wait_for_memory_in_order_while_the_page_is_served(store):
    def needing(share):
        """A request that holds that share of the memory, for a field that is ignored."""
        return {**ENDLESS, "extra": [0] * int(share * server.metric("request_memory_budget_bytes") / 180)}

    with Server(store, "tiny", "--memory", "200M", "--ctx", 32768) as server:
        first = server.open(CHAT, needing(0.55))
        assert first.getresponse().status == 200
        large = server.open(CHAT, needing(0.55))
        wait_for(lambda: server.metric("requests_waiting_for_memory") == 1)
        small = server.open(CHAT, HELLO)  # It would fit.
        wait_for(lambda: server.metric("requests_waiting_for_memory") == 2)
        assert server.json("/app/markdown", {"text": "*a*"}) == {"html": "<p><em>a</em></p>\n"}
        first.close()
        assert (large.getresponse().status, small.getresponse().status) == (200, 200)
        large.close()
        wait_for(lambda: is_at_rest(server))


def test_a_body_waits_for_room_and_one_that_stalls_gives_its_room_up(store):
    body = json.dumps(HELLO | {"extra": ["a" * 1000] * 1500}).encode()
    with (
        Server(store, "tiny", "--memory", "128M") as server,
        socket.create_connection(("127.0.0.1", server.port), 60) as stalled,
    ):
        stalled.sendall(UPLOAD % (8 << 20))
        assert b" 100 " in stalled.recv(4096)
        server.json(CHAT, HELLO)
        in_chunks = server.open("/health")
        in_chunks.getresponse().read()
        in_chunks.request("POST", CHAT, iter([body[:100_000], body[100_000:]]))
        assert in_chunks.getresponse().status == 200
        assert b"the body has stalled" in stalled.recv(4096)


def test_an_accepted_request_gets_all_its_choices_however_full_the_queue(store):
    with Server(store, "tiny", "--parallel", 1, "--queue", 0) as server, ThreadPoolExecutor() as pool:
        response = server.open(CHAT, {**ENDLESS, "max_tokens": 30, "n": 16}).getresponse()
        events = pool.submit(response.read)

        def crowd():
            while not events.done():
                assert server.request(CHAT, HELLO).status in (200, 429)

        for crowding in [pool.submit(crowd) for _ in range(3)]:
            crowding.result()
        assert events.result().count(b'"finish_reason":"length"') == 16


def test_the_smallest_budget_allows_for_the_share_of_requests_growing_with_it(cli):
    flags = (install_random(cli, "wide", num_hidden_layers=40, head_dim=512), "--ctx", 32768)
    smallest = smallest_budget(cli, *flags)
    assert smallest > 32 * 48
    assert f"--memory {smallest}M" in cli.error("serve", *flags, "--memory", f"{smallest - 1}M", "--port", 0)
    with Server(cli, *flags, "--memory", f"{smallest}M") as server:
        assert server.metric("request_memory_budget_bytes") > 48 << 20


def test_deep_input_needs_no_more_stack_than_macos_gives(cli):
    template = """{% macro down(n) %}{{ down(n - 1) if n else nested | default(0) | tojson | length }}{% endmacro %}
{{ down(depth | default(0)) }}{% for message in messages %}{{ message.content }}{% endfor %}"""
    install_scripted(cli, "deep", ["ok"], template)
    cramped = copy.copy(cli)
    cramped.command = lambda *args: ["sh", "-c", 'ulimit -s 512 && exec "$@"', "sh", *cli.command(*args)]
    nested = json.loads('{"a":' * 120 + "0" + "}" * 120)
    with Server(cramped, "deep") as server:
        server.json(CHAT, {**HELLO, "chat_template_kwargs": {"depth": 100, "nested": nested}})
        assert "deep" in server.refusal(CHAT, {**HELLO, "chat_template_kwargs": {"depth": 10**6, "nested": nested}})
        assert "128 levels" in server.refusal(CHAT, b"[" * 10_000)
        for text in (">" * 20_000, "*" * 10_000 + "a" + "*" * 10_000):
            assert "100 levels" in server.refusal("/app/markdown", {"text": text})
        server.json("/app/markdown", {"text": "a@b.c " * 1000})


def test_markdown_that_would_take_quadratic_work_is_refused(store):
    with Server(store) as server:
        for text in (
            "|a" * 1000 + "\n" + "|-" * 1000 + "\n" + "x\n" * 1000,
            "[a]: " + "x" * 4000 + "\n\n" + "[a]" * 4000,
            "- " * 10_000 + "a" + "\n" * 10_000,
            "a\n-|-\n" * 10_000,
            "![[]()" * 10_000,
        ):
            assert "too many to render" in server.refusal("/app/markdown", {"text": text})
        table = server.json("/app/markdown", {"text": "a|b\n-|-\n" + "[1]|2\n" * 1000 + "\n[1]: /x"})["html"]
        assert table.count('<td><a href="/x">1</a></td>') == 1000


def test_a_model_that_is_waited_for_is_loaded_while_another_stays_busy(cli):
    for name in ("busy", "wanted"):
        install_random(cli, name)
    flags = ("--ctx", 512, "--memory", f"{smallest_budget(cli, 'busy', '--ctx', 512)}M")
    with Server(cli, *flags) as server, ThreadPoolExecutor() as pool:
        wanted = None

        def keep_busy():
            for _ in range(200):
                server.json(CHAT, {**HELLO, "model": "busy", "max_tokens": 40, "ignore_eos": True})
                if wanted and wanted.done():
                    return True

        clients = [pool.submit(keep_busy) for _ in range(4)]
        wait_for(lambda: server.metric("generated_tokens_total") > 0)
        wanted = pool.submit(server.json, CHAT, {**HELLO, "model": "wanted"})
        assert wanted.result()["model"] == "wanted" and all(client.result() for client in clients)
        assert "Unloading busy" in server.log


@pytest.mark.parametrize("flags", [(), ("m",)])
def test_a_server_notices_a_new_pull_and_an_rm(cli, flags):
    def answer():
        return server.json(CHAT, {"model": "m", "messages": user("Hi")})["choices"][0]["message"]["content"]

    install_scripted(cli, "m", ["old"])
    with Server(cli, *flags, "--temperature", 0) as server:
        assert answer() == "old"
        install_scripted(cli, "m", ["new"])
        assert answer() == "new"
        cli("rm", "m")
        assert "not installed" in server.refusal(CHAT, {**HELLO, "model": "m"}, status=404)
        assert (server.json("/v1/models")["data"], server.metric("loaded_models")) == ([], 0)
        install_scripted(cli, "m", ["back"])
        assert answer() == "back"
