"""The program and the library for Windows, under wine. `scripts/cross windows test` runs this."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
from conftest import ROOT, VULKAN_DRIVERS, Cli
from serving import CHAT, Server, user, wait_for

BUILD = ROOT / "build/windows"
QUESTION = "What is the capital of France?"
GREEDY = ["--temperature", 0, "--max-tokens", 12]


class WindowsCli(Cli):
    def __init__(self, home):
        super().__init__(BUILD / "out/bin/coppice.exe", home)

    def command(self, *args):
        return ["wine", *super().command(*args)]


def python_on_windows(cli, program, folder):
    """The lines that it prints. No library of the build's is on its PATH."""
    command, alone = ["wine", BUILD / "python/python.exe", "-"], cli.env | {"WINEPATH": ""}
    result = subprocess.run(command, cwd=folder, env=alone, input=program, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def windows(tmp_path_factory, smollm2_folder):
    """Its store has a path of over 260 characters, with spaces, accents and CJK."""
    cli = WindowsCli(tmp_path_factory.mktemp("home") / "modèles de 李" / ("a" * 150) / ("b" * 150))
    cli("pull", smollm2_folder, "--quant", "q8", "--name", "Small:é")
    return cli


@pytest.fixture(scope="module")
def tokens(small):
    return small.json("run", "small", QUESTION, *GREEDY)["tokens"]


def test_it_gives_linuxs_tokens_with_drafts_or_without(windows, tokens):
    for drafts in (["--draft", "off"], ["--tree-size", 4]):
        assert windows.json("run", "Small:é", QUESTION, *GREEDY, *drafts)["tokens"] == tokens


def test_arguments_and_pipes_are_utf8(windows, small):
    text = 'Répète "李 🌧".'
    expected = small.json("run", "small", text, *GREEDY)
    typed, piped = windows.json("run", "Small:é", text, *GREEDY), windows.json("run", "Small:é", *GREEDY, stdin=text)
    assert typed["prompt_tokens"] == piped["prompt_tokens"] == expected["prompt_tokens"]
    assert "Répète" in typed["text"]


def test_powershells_utf16_is_refused(windows, tmp_path):
    saved = tmp_path / "messages.json"
    saved.write_text(json.dumps(user(QUESTION)), encoding="utf-16")
    assert "save it as UTF-8" in windows.error("run", "Small:é", "--messages-file", saved)
    piped = f"{QUESTION}\r\n".encode("utf-16").decode(errors="surrogateescape")
    for command in ("run", "chat"):
        assert "save it as UTF-8" in windows.error(command, "Small:é", stdin=piped)


def test_it_pulls_from_the_hub(hub, cli, smollm2_folder):
    hub.publish({path.name: path.read_bytes() for path in smollm2_folder.iterdir() if path.is_file()})
    windows = WindowsCli(cli.home)
    windows.env = cli.env
    windows("pull", hub.repo)
    assert "Paris" in cli("run", hub.repo, QUESTION, *GREEDY).stdout  # Linux reads what it stored.


def test_streamed_experts_give_the_tokens_of_resident_ones(tmp_path, granite_folder):
    windows = WindowsCli(tmp_path)
    windows("pull", granite_folder, "--name", "granite")
    question = ["run", "granite", QUESTION, *GREEDY, "--ctx", 256]
    streamed = windows.json(*question, "--memory", "400M")
    assert streamed["experts"]["decode"]["hit_rate"] < 1
    assert streamed["tokens"] == windows.json(*question)["tokens"]


def test_vulkan_answers(windows):
    windows = WindowsCli(windows.home)
    del windows.env["VK_ICD_FILENAMES"]
    windows.env |= {"VK_ICD_FILENAMES": VULKAN_DRIVERS} if VULKAN_DRIVERS else {}
    result = windows("run", "Small:é", QUESTION, *GREEDY, "--device", "vulkan", "--draft", "off", "--ctx", 256)
    assert "Paris" in result.stdout
    assert "vulkan" in result.stderr


def test_the_server_answers_saves_chats_and_stops_at_ctrl_c(windows):
    with Server(windows, "Small:é") as server:
        reply = server.json(CHAT, {"messages": user(QUESTION), "temperature": 0, "max_tokens": 12})
        assert "Paris" in reply["choices"][0]["message"]["content"]
        assert "<title>" in server.request("/").text
        assert server.request("/app/chats").status == 403  # This process is no user of Windows'.
        chat = json.loads((ROOT / "tests/python/released/chat_1.json").read_text())
        program = f"""import urllib.request as web
for body in {[json.dumps(chat | {"revision": revision}).encode() for revision in (0, 1)]}:
    saving = web.Request("{server.url}/app/chats/one", body, method="PUT")
    print(web.build_opener(web.ProxyHandler({{}})).open(saving).read().decode())
"""
        assert [json.loads(line)["revision"] for line in python_on_windows(windows, program, ROOT)] == [1, 2]
        assert "choose another" in windows.error("serve", "--port", server.port)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


def test_replacing_a_model_in_use_loses_nothing(tmp_path, smollm2_folder):
    windows = WindowsCli(tmp_path)
    windows("pull", smollm2_folder, "--name", "small")
    replace = ["pull", smollm2_folder, "--name", "small", "--quant", "q8"]
    with Server(windows, "small") as server:
        result = windows(*replace, check=False)
        assert result.returncode == 0 or "another program has it open" in result.stderr
        windows("verify", "small")
        assert server.json(CHAT, {"messages": user(QUESTION), "max_tokens": 2})["choices"]
        server.process.send_signal(signal.SIGINT)
        server.process.wait(60)
    windows(*replace)
    assert windows.json("show", "small")["quant"] == "q8"


def test_chat_on_a_console_outlives_ctrl_c(windows):
    child, terminal = pty.fork()
    if child == 0:
        os.execvpe("wine", windows.command("chat", "Small:é", *GREEDY), windows.env)
    seen = bytearray()

    def wait_to_see(text):
        def is_there():
            if select.select([terminal], [], [], 0)[0]:
                seen.extend(os.read(terminal, 4096))
            return text in seen

        wait_for(is_there)
        del seen[: seen.index(text) + len(text)]

    wait_to_see(b">>>")
    os.write(terminal, b"half a thou\x03")  # Wine's console goes on reading, where Windows' would prompt again.
    os.write(terminal, QUESTION.encode() + b"\r")
    wait_to_see(b"Paris")
    wait_to_see(b">>>")
    os.write(terminal, b"/exit\r")
    assert os.waitpid(child, 0)[1] == 0


def test_the_wheel_serves_plain_and_asynchronous_python(windows, tokens, tmp_path):
    subprocess.run([ROOT / "scripts/package", "windows"], check=True)
    subprocess.run(
        ["python3", "-m", "zipfile", "-e", *ROOT.glob("build/packages/*win_amd64.whl"), tmp_path], check=True
    )
    program = f"""import asyncio, coppice
session = coppice.ChatSession("Small:\\xe9", temperature=0, max_tokens=12)
print(session.reply({QUESTION!r}).tokens)
session.reset()
print(asyncio.run(session.reply_async({QUESTION!r})).tokens)
"""
    assert python_on_windows(windows, program, tmp_path) == [str(tokens)] * 2
