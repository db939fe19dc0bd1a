"""The page's saved chats: who may read them, and that none is lost."""

import http.client
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from other_user import connect_as_another_user, needs_root
from serving import Server

RELEASED = Path(__file__).parent / "released" / "chat_1.json"  # As version 0.1.0 wrote it.


def chat(revision, *texts):
    return {"title": "t", "revision": revision, "messages": [{"role": "user", "content": text} for text in texts]}


def status_for_another_user(server, method, path, body=None, **headers):
    client = connect_as_another_user(server.port)
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.sock = client
    connection.request(method, path, body and json.dumps(body), headers)
    with client:
        return connection.getresponse().status


def test_a_chats_prefix_outlasts_the_server_and_goes_with_the_chat(small):
    request = {"messages": chat(0, "rain " * 330)["messages"], "temperature": 0, "max_tokens": 4, "saved_chat": "x"}
    prefixes = small.home / "prefixes"
    with Server(small, "small") as server:
        server.json("/app/chats/x", chat(0, "rain"), "PUT")
        cold = server.json("/v1/chat/completions", request)
        assert "saved_chat" in server.request("/v1/chat/completions", request | {"saved_chat": "../x"}).text
    assert prefixes.stat().st_mode & 0o077 == 0
    with Server(small, "small") as server:
        warm = server.json("/v1/chat/completions", request)
        assert (warm["choices"], warm["usage"]["prompt_tokens_details"]["cached_tokens"]) == (cold["choices"], 320)
        assert list((prefixes / "chat-x").iterdir())
        server.request("/app/chats/x", method="DELETE")
    assert not (prefixes / "chat-x").exists()


@needs_root
def test_other_prefixes_are_stored_only_when_asked(small):
    question = ["run", "small", "hail " * 330, "--temperature", 0, "--max-tokens", 4]
    cold = small(*question)
    assert "cached" not in small(*question, "--prefix-cache", "64M").stderr
    warm = small(*question, "--prefix-cache", "64M")
    assert "(320 cached)" in warm.stderr and warm.stdout == cold.stdout
    assert "cached" not in small(*question).stderr


def test_another_user_needs_the_key_for_chats_and_for_nothing_else(cli):
    with Server(cli) as server:
        server.json("/app/chats/x", chat(0, "private"), "PUT")
        for request in (
            ("GET", "/app/chats"),
            ("GET", "/app/chats/x"),
            ("GET", "/v1/app/chats/x/"),
            ("PUT", "/app/chats/x", chat(1, "theirs")),
            ("DELETE", "/app/chats/x"),
        ):
            assert status_for_another_user(server, *request) == 403
        assert status_for_another_user(server, "GET", "/v1/models") == 200
        assert server.json("/app/chats/x")["messages"][0]["content"] == "private"
    with Server(cli, "--api-key", "s3cret") as server:
        assert status_for_another_user(server, "GET", "/app/chats/x") == 401
        assert status_for_another_user(server, "GET", "/app/chats/x", Authorization="Bearer s3cret") == 200


def test_a_page_that_may_use_the_models_cannot_read_chats(cli):
    with Server(cli, "--allow-origin", "*") as server:
        server.json("/v1/models", Origin="http://localhost:3000")
        server.refusal("/app/chats", status=403, Origin="http://localhost:3000")
        assert server.json("/app/chats", Origin=server.url) == []


def test_two_servers_lose_no_turn(cli):
    def add_turns(server):
        for turn in range(15):
            while True:
                stored = server.json("/app/chats/x")
                stored["messages"].append({"role": "user", "content": f"{server.port} {turn}"})
                if (status := server.request("/app/chats/x", stored, "PUT").status) != 409:
                    break
            assert status == 200

    with Server(cli) as one, Server(cli) as other, ThreadPoolExecutor() as pool:
        one.json("/app/chats/x", chat(0), "PUT")
        list(pool.map(add_turns, (one, other)))
        texts = [message["content"] for message in other.json("/app/chats/x")["messages"]]
        assert sorted(texts) == sorted(f"{server.port} {turn}" for server in (one, other) for turn in range(15))
    assert (cli.home / "chats").stat().st_mode & 0o777 == 0o700


def test_a_released_chat_opens_whole_and_a_newer_or_cut_one_is_left_alone(cli):
    folder = cli.home / "chats"
    folder.mkdir()
    shutil.copy(RELEASED, folder / "old.json")
    (folder / "newer.json").write_text(json.dumps({"messages": [{"title": "inner"}], "title": "Newer", "version": 2}))
    (folder / "cut.json").write_text('{"messages": [')
    released = json.loads(RELEASED.read_text())
    with Server(cli) as server:
        titles = {entry["id"]: entry["title"] for entry in server.json("/app/chats")}
        assert titles == {"old": "Why tea? 漢", "newer": "Newer", "cut": "Unreadable chat cut"}
        assert server.json("/app/chats/old") == released
        assert server.json("/app/chats/old", released, "PUT") == {"revision": 2}
        assert server.json("/app/chats/old") == released | {"revision": 2}
        for body, method in ((None, "GET"), (chat(0), "PUT")):
            assert "newer Coppice" in server.refusal("/app/chats/newer", body, method)
            assert "not valid JSON" in server.refusal("/app/chats/cut", body, method, status=500)
