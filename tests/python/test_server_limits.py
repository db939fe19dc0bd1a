"""What keeps the server safe and within its memory."""

import base64
import socket

import pytest
from serving import CHAT, Server, user, wait_for
from soak import faults_in, is_at_rest, resident_bytes, soak
from tiny_checkpoints import save_tiny, tiny_model

HELLO = {"messages": user("Hi"), "max_tokens": 1}


@pytest.fixture(scope="module")
def tiny(make_cli, smollm2_folder, tmp_path_factory):
    """A store with a small model of each kind that cannot rewind."""
    cli = make_cli()
    for name in ("qwen3_5", "gemma4", "lfm2"):
        folder = save_tiny(
            tiny_model(name, max_position_embeddings=8192), tmp_path_factory.mktemp(name), smollm2_folder
        )
        cli("pull", folder, "--name", name)
    return cli


def raw_status(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(data)
        return int(connection.recv(4096).split()[1])


def test_web_pages_cannot_reach_the_server(tiny):
    with Server(
        tiny, "lfm2", "--allow-host", "host.docker.internal", "--allow-origin", "http://localhost:3000"
    ) as server:
        for host in ("pages.example", "localhost.pages.example:80", "127.0.0.1.pages.example", "10.0.0.1", ""):
            assert "--allow-host" in server.refusal("/health", status=403, Host=host)
        for origin in ("https://pages.example", "null", "http://localhost:3001"):
            for method in ("POST", "OPTIONS"):
                response = server.request(CHAT, HELLO, method, Origin=origin, Content_Type="text/plain")
                assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (403, None)
        assert server.metric("prompt_tokens_total") == 0
        for host in ("localhost:1", "[::1]:80", "HOST.docker.internal:8080"):
            server.json("/health", Host=host)
        server.json(CHAT, HELLO, Origin=server.url)
        admitted = server.request(CHAT, HELLO, Origin="http://localhost:3000")
        assert admitted.getheader("Access-Control-Allow-Origin") == "http://localhost:3000"


def test_the_key_guards_all_but_health_and_a_wide_bind_warns_without_one(tiny):
    with Server(tiny, "lfm2", "--api-key", "s3cret") as server:
        server.json("/health")
        for path in ("/", "/v1/models", "/metrics", "/app/chats", "/nowhere"):
            server.refusal(path, status=401)
            server.refusal(path, status=401, Authorization="Bearer s3cre")
        server.json("/v1/models", Authorization="Bearer s3cret")
        server.json("/v1/models", x_api_key="s3cret")
        assert server.request("/", Authorization="Basic " + base64.b64encode(b"me:s3cret").decode()).status == 200
        assert "already in use" in tiny.error("serve", "lfm2", "--port", server.port)
    with Server(tiny, "--host", "0.0.0.0") as server:
        assert "without --api-key" in server.log


def test_limits_on_requests_and_connections(tiny):
    head = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\n"
    with Server(tiny, "lfm2", "--idle-timeout", 1) as server:
        assert "the body is larger than" in server.refusal(CHAT, b" " * (33 << 20), status=413)
        assert raw_status(server, head + b"Transfer-Encoding: chunked\r\n\r\nFFFFFFF\r\n") == 413
        assert raw_status(server, head + b"X: " + b"x" * 40_000 + b"\r\n\r\n") == 431
        assert raw_status(server, head + b"X: x\r\n" * 200 + b"\r\n") == 431
        assert raw_status(server, b"\x16\x03 nonsense\r\n\r\n") == 400
        assert raw_status(server, head + b"Content-Length: 9\r\n\r\n{") == 408
        assert raw_status(server, head + b"Content-Length: 9\r\nExpect: 100-continue\r\n\r\n") == 100
        server.refusal(CHAT, status=405)
        server.refusal("/app/files/..%2F..%2Fetc%2Fpasswd", status=404)
        server.refusal("/app/chats/..%2Fx", status=400)
        server.refusal("/app/install", {"model": "smollm2:135m"}, status=403)
    with Server(tiny, "lfm2") as server:
        idle = [socket.create_connection(("127.0.0.1", server.port), timeout=60) for _ in range(260)]
        server.json(CHAT, HELLO)
        assert b" 408 " in idle[0].recv(4096)
        for connection in idle:
            connection.close()


def test_installed_models_load_on_demand_within_the_budget_and_nothing_else_does(tiny, smollm2_folder):
    with Server(tiny, "--memory", "200M", "--ctx", 1024) as server:
        assert {(model.id, model.max_model_len) for model in server.openai.models.list()} == {
            (name, 1024) for name in ("qwen3_5", "gemma4", "lfm2")
        }
        for name in ("lfm2", "gemma4", "lfm2"):
            assert server.json(CHAT, {**HELLO, "model": name})["model"] == name
            assert server.metric("memory_budget_bytes") <= 200 << 20
        assert "Unloading gemma4" in server.log
        for name in (str(smollm2_folder), "HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2:135m", "openai:x"):
            server.refusal(CHAT, {**HELLO, "model": name}, status=404)
        server.refusal("/app/install", {"model": str(smollm2_folder)})


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4", "lfm2"])
def test_a_model_that_cannot_rewind_recomputes_only_the_last_exchange(tiny, name):
    first = [{"role": "system", "content": "Be kind. " * 700}, *user("Hello there. " * 40)]
    second = [*first, {"role": "assistant", "content": "Not what it said."}, *user("Go on.")]
    with Server(tiny, name) as server:
        cold = server.chat(second)
    with Server(tiny, name) as server:
        server.chat(first)
        server.chat(user("Name this chat."))
        warm = server.chat(second)
        assert warm["prompt_tokens"] - warm["cached_tokens"] < 30
        assert warm["content"] == cold["content"]
        assert server.chat([first[0], *user("Another chat")])["cached_tokens"] > 2000


def test_many_conversations_stay_within_the_budget(small):
    with Server(small, "small", "--memory", "330M", "--ctx", 512, "--parallel", 2) as server:
        for index in range(24):
            server.json(CHAT, {"messages": user(f"{index}: " + "word " * 200), "max_tokens": 1})
        assert 1 < server.metric("cached_texts") < 24
        assert resident_bytes(server.process.pid, "VmHWM") < 330 << 20


def test_a_short_soak(tiny):
    with Server(tiny, "qwen3_5", "--ctx", 1024, "--memory", "160M") as server:
        assert faults_in(soak(server, 150)) == []
        wait_for(lambda: is_at_rest(server))
        assert resident_bytes(server.process.pid, "VmHWM") < 160 << 20
