"""The commands of `coppice chat`, and the ways in which people type `run` and the rest."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from cloud_mock import mock_service
from scripted import install_scripted
from serving import Server, wait_for

RELEASED = Path(__file__).parent / "released" / "chat_1.json"  # As version 0.1.0 wrote it.
GREEDY = ("--temperature", 0, "--threads", 1)


@pytest.fixture(scope="module")
def models(make_cli):
    """Their prompts have a token for each byte."""
    cli = make_cli()
    install_scripted(cli, "yes", ["<think>", "Hm.", "</think>", "Yes."], context=512)
    install_scripted(cli, "no", ["No."], context=512)
    return cli


@pytest.fixture
def store(models):
    shutil.rmtree(models.home / "chats", ignore_errors=True)
    return models


@pytest.fixture
def service(store):
    with mock_service() as running:
        url = f"http://127.0.0.1:{running.server_port}/v1"
        running.env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "", "no_proxy": "*"}
        yield running


def saved(store):
    return {chat["title"]: chat for chat in (json.loads(path.read_text()) for path in store.home.glob("chats/*.json"))}


def texts(chat):
    return [message["content"] for message in chat["messages"]]


def test_a_chat_is_saved_only_when_asked_and_resumed_with_its_model(store):
    store("chat", "no", *GREEDY, stdin="Hi")
    assert saved(store) == {}
    script = "One\n/save\n/model yes\n/system Be brief.\nTwo\n/clear\nUnsaved"
    assert store("chat", "no", *GREEDY, stdin=script).stdout == "No.\nYes.\nYes.\n"
    assert store("chat", "--continue", *GREEDY, stdin="Three\n/system").stderr.endswith("Be brief.\n")
    assert store("chat", "no", *GREEDY, stdin="/chats\n/resume two\nFour").stdout == "No.\n"
    with Server(store) as server:
        (listed,) = server.json("/app/chats")
        chat = server.json(f"/app/chats/{listed['id']}")
    assert texts(chat) == ["One", "No.", "Two", "Yes.", "Three", "Yes.", "Four", "No."]
    assert (chat["title"], chat["model"], chat["messages"][3]["reasoning_content"]) == ("One", "no", "Hm.")
    assert "no saved chat has" in store.error("chat", "--resume", "absent")


def test_a_released_chat_of_the_page_is_resumed_whole(store, service):
    (store.home / "chats").mkdir()
    shutil.copy(RELEASED, store.home / "chats/old.json")
    released = json.loads(RELEASED.read_text())
    assert "small, is not installed" in store("chat", "--resume", "old").stderr
    store("chat", "openai:x", "--resume", "old", stdin="More\n/system off\nAgain", env=service.env)
    first, second = service.received
    assert (first["temperature"], texts(first)) == (0, ["Be brief.", *texts(released), "More"])
    assert texts(second) == [*texts(released), "More", "Hi", "Again"]
    assert saved(store)[released["title"]]["messages"][:2] == released["messages"]


def test_a_chat_that_changed_meanwhile_is_saved_as_a_copy(store):
    command = store.command("chat", "no", *GREEDY)
    with subprocess.Popen(command, env=store.env, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as first:
        print("/save Both", file=first.stdin, flush=True)
        wait_for(lambda: saved(store))
        store("chat", "--continue", *GREEDY, stdin="Theirs")
        first.communicate("Mine", timeout=120)
    assert {title: texts(chat)[0] for title, chat in saved(store).items()} == {"Both": "Theirs", "Both (copy)": "Mine"}


def test_an_unknown_command_is_not_sent(store, service):
    script = "\ufeff/claer\r\n/frobnicate now\n/model ./absent\n"
    script += '/usr/bin/env fails\n /no_think\n"""\n/exit\n"""\n/exit \nUnread'
    result = store("chat", "openai:x", stdin=script, env=service.env, check=False)
    assert result.returncode == 1 and "did you mean /clear?" in result.stderr and "/frobnicate" in result.stderr
    assert texts(service.received[-1])[::2] == ["/usr/bin/env fails", " /no_think", "/exit"]


def test_a_full_window_drops_old_turns_several_at_a_time(store):
    questions = [f"Question {number:02}" for number in range(40)]
    result = store("chat", "no", *GREEDY, stdin="\n".join(["/save Long", "/system Be brief.", *questions]))
    chat = saved(store)["Long"]
    assert texts(chat) == [text for question in questions for text in (question, "No.")]
    dropped = [message["window"]["dropped"] for message in chat["messages"][1::2]]
    notices = [int(count) for count in re.findall(r"the oldest (\d+) messages", result.stderr)]
    assert notices == sorted(set(dropped) - {0})
    assert 1 < len(notices) < sum(count > 0 for count in dropped) / 2
    assert all(count % 2 == 0 for count in dropped)
    assert 512 / 3 < chat["messages"][-1]["window"]["tokens"] < 512


def test_run_takes_an_unquoted_prompt(store, service):
    store("run", "openai:x", "list", "[a,b]", "--seed", 1, "help", "[]", "--", "-5", "--json", env=service.env)
    assert texts(service.received[0]) == ["list [a,b] help [] -5 --json"]
    assert "--sede" in store.error("run", "no", "Hi", "--sede", 1)


def test_run_is_quiet_but_for_warnings(store):
    result = store("run", "yes", "Hi", "--quiet", *GREEDY)
    assert (result.stdout, result.stderr) == ("Yes.\n", "")
    assert store("run", "no", "Hi", "-q", "--ignore-eos", *GREEDY).stderr == "warning: the reply was cut off\n"


def test_run_takes_a_schema_as_text_or_as_a_file(store, tmp_path):
    schema = {"type": "object", "properties": {"a": {"const": 7}}, "required": ["a"]}
    path = tmp_path / "schema.json"
    path.write_bytes(("\ufeff" + json.dumps(schema, indent=1).replace("\n", "\r\n")).encode())
    for given in (path, json.dumps(schema)):
        assert json.loads(store("run", "no", "Hi", "--schema", given, "--thinking", "off", *GREEDY).stdout) == {"a": 7}
    for given, cause in [("absent.json", "cannot open absent.json"), ("{", "--schema"), ('{"type": 1}', "type")]:
        assert cause in store.error("run", "./absent", "Hi", "--schema", given)


def test_help_ls_and_mistyped_commands(store):
    assert store("help", "run").stdout == store("run", "--help").stdout
    assert store("help").stdout == store("--help").stdout == store().stdout
    assert store("ls").stdout == store("list").stdout
    for words, hint in [(["rnu", "no"], "mean run?"), (["help", "server"], "mean serve?"), (["dance"], "coppice help")]:
        result = store(*words, check=False)
        assert (result.returncode, hint in result.stderr) == (2, True)
