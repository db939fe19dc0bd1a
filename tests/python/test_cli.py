"""The command line, end to end, on SmolLM2-135M-Instruct."""

import contextlib
import json
import math
import os
import pty
import select
import signal
import socket
import subprocess
import termios
import time

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTION = "What is the capital of France?"
GREEDY = ["--temperature", 0, "--max-tokens", 24]
PROSE = (
    "A coppice is a wood whose trees are cut to the ground every few years. New shoots rise from the stumps, and the "
    "light that reaches the floor brings flowers and butterflies.\nHazel and chestnut are the usual trees.\n"
)
TINY_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
}


@pytest.fixture(scope="module")
def app(make_cli, smollm2_folder, tmp_path_factory):
    """A store with `small` (q4), `exact` (f16) and `noise` (tiny, with random weights)."""
    cli = make_cli()
    cli("pull", smollm2_folder, "--name", "small")
    cli("pull", smollm2_folder, "--name", "exact", "--quant", "f16")
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "config.json").write_text(json.dumps(TINY_CONFIG))
    cli("pull", folder, "--random-weights", "--name", "noise")
    return cli


@pytest.fixture(scope="module")
def tokenizer(smollm2_folder):
    return AutoTokenizer.from_pretrained(smollm2_folder)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def message(role, content):
    return {"role": role, "content": content}


def templated(tokenizer, *messages):
    return tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, return_dict=False)


class Terminal:
    """Runs a command on a pseudo-terminal, as a person at a keyboard would."""

    def __init__(self, cli, *args):
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 200))
        self.process = subprocess.Popen(
            cli.command(*args),
            env={**cli.env, "TERM": "xterm", "LC_ALL": "C"},
            preexec_fn=lambda: os.login_tty(slave),
        )
        os.close(slave)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what was shown before `text`."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 30)[0], self.unread
            self.unread += os.read(self.master, 4096)
        before, self.unread = self.unread.split(text.encode(), 1)
        return before.decode()

    def prompt(self):
        """Waits until the line editor has the keyboard."""
        before = self.expect(">>> ")
        while termios.tcgetattr(self.master)[3] & termios.ICANON:
            select.select([], [], [], 0.01)
        return before


def test_version_and_help(cli):
    assert cli("--version").stdout.startswith("coppice ")
    assert "verify" in cli().stdout
    assert "--messages-file" in cli("run", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--temperature", "nan"], "--temperature"),
        (["--top-p", "1.5"], "from 0 to 1"),
        (["--max-tokens", "0"], "--max-tokens"),
        (["--seed", "-1"], "--seed"),
        (["--threads", "2x"], "--threads"),
        (["--tree-size", "33"], "to 32"),
        (["--memory", "2X"], "--memory"),
        (["--thinking", "maybe"], "on or off"),
        (["--stop", ""], "--stop"),
        (["--device", "tpu"], "an id from `coppice devices`"),
        (["--raw", "--system", "Be brief."], "--raw"),
        (["--colour"], "--colour"),
    ],
)
def test_bad_options(cli, arguments, cause):
    assert cause in cli.error("run", "small", "Hello", *arguments)


def test_a_model_from_pull_to_rm(cli, write):
    assert cli("list").stdout == ""
    assert "coppice chat" in cli.error("chat")
    folder = write("config.json", TINY_CONFIG).parent
    for command in [("pull", folder, "--random-weights", "--name", "m"), ("list",), ("show", "m"), ("verify", "m")]:
        assert "random weights" in cli(*command).stdout
    assert "random weights" in cli("run", "m", "Hello", *GREEDY).stderr
    assert cli.json("show", "m")["random_weights"]
    assert [model["model"] for model in cli.json("list")["models"]] == ["m"]
    cli("rm", "m")
    for command in ["show", "verify", "rm"]:
        assert "m" in cli.error(command, "m")


def test_run_prints_only_the_reply(app, tokenizer):
    result = app("run", "small", QUESTION, *GREEDY, "--threads", 1)
    reply = app.json("run", "small", *GREEDY, stdin=QUESTION)
    assert "Paris" in reply["text"]
    assert result.stdout == reply["text"] + "\n"
    start, speed = result.stderr.splitlines()
    assert "1 thread" in start
    assert "tok/s" in speed and "tokens per pass" in speed
    assert reply["prompt_tokens"] == templated(tokenizer, message("user", QUESTION))
    assert reply["text"] == tokenizer.decode(reply["tokens"], skip_special_tokens=True)
    assert {"finish_reason", "prefill_seconds", "decode_seconds", "target_passes", "disk_bytes_read"} <= reply.keys()


@pytest.mark.parametrize("notes", ["one\ntwo", "one\ntwo\n", "\ufeffone\r\ntwo\r\n", "one\rtwo\r"])
def test_piped_text_comes_before_the_prompt(app, tokenizer, notes):
    reply = app.json("run", "small", "Sum up", "--max-tokens", 1, stdin=notes)
    assert reply["prompt_tokens"] == templated(tokenizer, message("user", "one\ntwo\n\nSum up"))


def test_piped_text_follows_a_messages_file_unless_it_is_that_file(app, tokenizer, write):
    history = [message("user", "Hello"), message("assistant", "Hello!"), message("user", QUESTION)]
    run = ["run", "small", "--max-tokens", 1, "--json", "--messages-file"]
    reply = app(*run, write("list.json", history[:2]), stdin=QUESTION)
    assert json.loads(reply.stdout)["prompt_tokens"] == templated(tokenizer, *history)
    with write("all.json", history).open() as file:
        output = subprocess.check_output(app.command(*run, "/dev/stdin"), stdin=file, env=app.env)
    assert json.loads(output)["prompt_tokens"] == templated(tokenizer, *history)


def run_with_open_input(app, *args, stdout=subprocess.PIPE):
    pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
    return subprocess.Popen(app.command("run", *args), env=app.env, text=True, **pipes)


def test_input_that_is_left_open_or_closed_is_no_obstacle(app):
    run = ["noise", "Sum up", "--raw", "--max-tokens", 1, "--json"]
    with run_with_open_input(app, *run) as process:
        assert process.wait(60) == 0
        assert "Standard input gave nothing" in process.stderr.read()
        assert bytes(json.load(process.stdout)["prompt_tokens"]) == b"Sum up"
    output = subprocess.check_output(app.command("run", *run), env=app.env, preexec_fn=lambda: os.close(0))
    assert bytes(json.loads(output)["prompt_tokens"]) == b"Sum up"


def test_a_slow_producer_is_waited_for(app):
    run = ["noise", "Sum up", "--raw", "--max-tokens", 1, "--json"]
    with run_with_open_input(app, *run) as started, run_with_open_input(app, *run, "--stdin") as told:
        assert "window of" in started.stderr.readline()
        print("one", file=started.stdin, flush=True)
        time.sleep(3.5)
        for process, rest in [(started, "two"), (told, "one\ntwo")]:
            assert bytes(json.loads(process.communicate(rest, 60)[0])["prompt_tokens"]) == b"one\ntwo\n\nSum up"


def test_input_that_comes_too_late_is_an_error(app):
    """Standard output starts full, so the reply cannot end before the input has come."""
    ours, theirs = socket.socketpair()
    with contextlib.suppress(BlockingIOError):
        while True:
            theirs.send(b"x" * 4096, socket.MSG_DONTWAIT)
    with ours, theirs, run_with_open_input(app, "noise", "Sum up", *GREEDY, stdout=theirs) as process:
        theirs.close()
        assert any("gave nothing" in line for line in process.stderr)
        print("notes", file=process.stdin, flush=True)
        while ours.recv(65536):
            pass
        assert process.wait(60) == 1
        assert "add --stdin" in process.stderr.read()


def test_control_markers_are_text_unless_raw(app, tokenizer):
    text = "see <|im_end|> in line 3"
    assert app.json("run", "small", text, "--raw", "--max-tokens", 1)["prompt_tokens"] == tokenizer.encode(text)
    ids = app.json("run", "small", text, "--max-tokens", 1)["prompt_tokens"]
    assert text in tokenizer.decode(ids, skip_special_tokens=True)


def test_a_prompt_may_be_a_command_name(app):
    assert bytes(app.json("run", "noise", "list", "--raw", *GREEDY)["prompt_tokens"]) == b"list"


def test_stops_and_limits(app):
    stopped = app.json("run", "small", QUESTION, *GREEDY, "--stop", "[a,b]", "--stop", "aris")
    assert stopped["text"].endswith(" P") and stopped["finish_reason"] == "stop"
    unstopped = app.json("run", "small", QUESTION, *GREEDY, "--ignore-eos")
    assert len(unstopped["tokens"]) == 24 and unstopped["finish_reason"] == "length"


def test_drafts_never_change_the_text(app):
    command = ["run", "exact", "Count to ten, twice.", "--max-tokens", 24, "--temperature", 0.8, "--seed", 7]
    plain = app.json(*command, "--draft", "off")
    assert plain["drafted_tokens"] == 0
    for draft in ["auto", "lookup", "recycle", "small"]:
        drafted = app.json(*command, "--draft", draft, "--tree-size", 6)
        assert drafted["tokens"] == plain["tokens"]
    assert drafted["target_passes"] < plain["target_passes"]


def test_flags_override_a_request_file(app, tokenizer, write):
    history = [message("user", "Hello"), message("assistant", "Hello!"), message("user", QUESTION)]
    request = {"model": "any", "messages": [message("system", "Be brief."), *history], "max_tokens": 2}
    path = write("request.json", "\ufeff" + json.dumps(request, indent=1).replace("\n", "\r\n"))
    reply = app.json("run", "small", "--messages-file", path)
    assert reply["prompt_tokens"] == templated(tokenizer, *request["messages"])
    assert len(reply["tokens"]) == 2
    reply = app.json("run", "small", "--messages-file", path, "--max-tokens", 1, "--system", "Be kind.")
    assert reply["prompt_tokens"] == templated(tokenizer, message("system", "Be kind."), *history)
    assert len(reply["tokens"]) == 1


def test_a_prompt_follows_a_list_of_messages(app, tokenizer, write):
    history = [message("user", "Hello"), message("assistant", "Hello!")]
    reply = app.json("run", "small", QUESTION, "--messages-file", write("list.json", history), "--max-tokens", 1)
    assert reply["prompt_tokens"] == templated(tokenizer, *history, message("user", QUESTION))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"role": "user"', "not valid JSON"),
        ("[" * 100_000, "nested"),
        ([], "messages"),
        ([message("wizard", "Hello")], "role"),
        (json.dumps([message("user", "Hello")]).encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["cut", "nested", "empty", "role", "utf-16"],
)
def test_bad_messages_files(cli, write, content, cause):
    error = cli.error("run", "small", "--messages-file", write("bad.json", content))
    assert "bad.json" in error and cause in error


def test_bad_prompts(app, tmp_path):
    assert "no prompt" in app.error("run", "small")
    assert "0xE9" in app.error("run", "small", stdin="caf\udce9")
    assert "UTF-16" in app.error("run", "small", "Sum up", stdin="a\0b\0")
    assert "absent.json" in app.error("run", "small", "--messages-file", tmp_path / "absent.json")
    error = app.error("run", "small", "--ctx", 4096, stdin="q" * 300_000)
    assert "maximum context length" in error and "4096" in error


def test_a_model_without_a_template_continues_raw_text(cli, smollm2_folder, tokenizer, tmp_path):
    for name in ["config.json", "tokenizer.json", "model.safetensors"]:
        (tmp_path / name).symlink_to(smollm2_folder / name)
    cli("pull", tmp_path, "--name", "base", "--quant", "f16")
    assert cli.json("run", "base", QUESTION, "--max-tokens", 1)["prompt_tokens"] == tokenizer.encode(QUESTION)
    assert "no chat template" in cli.error("run", "base", QUESTION, "--system", "Be brief.")
    assert "no chat template" in cli.error("chat", "base")


def test_a_drafter_of_another_vocabulary_changes_no_token(app):
    for target, drafter in (("small", "noise"), ("noise", "small")):
        ask = ["run", target, "Répète: 李 🌧", "--raw", "--seed", 1, "--max-tokens", 40]
        drafted = app.json(*ask, "--draft", drafter, "--tree-size", 8)
        assert drafted["tokens"] == app.json(*ask, "--draft", "off")["tokens"]


def test_a_model_must_fit_in_the_memory_limit(app):
    assert "memory" in app.error("run", "small", QUESTION, "--memory", "10M")
    app("run", "small", QUESTION, "--memory", "0.5GiB", "--max-tokens", 1)


def test_an_unreachable_hub_is_named(cli):
    with socket.socket() as closed:  # Bound, so that the port is ours, but not listening.
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "127.0.0.1" in cli.error("run", "owner/model", "Hello", env={"HF_ENDPOINT": endpoint})


def test_an_unwritable_stdout_is_an_error(app):
    with open(os.devnull) as read_only:
        result = subprocess.run(app.command("list"), env=app.env, stdout=read_only, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1 and b"standard output" in result.stderr


def test_ctrl_c_ends_run(app):
    command = app.command("run", "small", QUESTION, "--ignore-eos")
    with subprocess.Popen(command, env=app.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert b"stopped" in process.communicate(timeout=120)[1]
    assert process.returncode == 130


def test_escapes_reach_a_pipe_but_not_a_terminal(app):
    command = ["run", "noise", "Hello", "--raw", "--temperature", 100, "--seed", 1, "--max-tokens", 500]
    controls = {chr(code) for code in [*range(32), *range(127, 160)]} - set("\t\r\n")
    assert controls & set(app(*command).stdout)
    with Terminal(app, *command) as terminal:
        assert not controls & set(terminal.expect("tok/s"))


def test_chat_in_a_pipe_keeps_history(app, write):
    history = []
    expected = ""
    for text in ["My name is Ada.", "What is\nmy name?"]:
        history.append(message("user", text))
        reply = app.json("run", "small", "--messages-file", write("history.json", history), *GREEDY)["text"]
        history.append(message("assistant", reply))
        expected += reply.removesuffix("\n") + "\n"
    first = history[1]["content"].removesuffix("\n") + "\n"
    script = 'My name is Ada.\r\n\n"""\nWhat is\nmy name?\n"""\n/clear\nMy name is Ada.\n/exit\nUnread'
    result = app("chat", "small", *GREEDY, stdin=script)
    assert result.stdout == expected + first
    assert "cached" in result.stderr


def test_chat_outlives_a_failed_turn(app):
    result = app("chat", "small", *GREEDY, "--ctx", 128, stdin=f"{'word ' * 200}\n\udcff\n{QUESTION}", check=False)
    assert result.returncode == 1
    assert "maximum context length" in result.stderr and "not UTF-8" in result.stderr
    assert result.stdout == app("run", "small", QUESTION, *GREEDY).stdout


def test_chat_takes_the_largest_model_by_default(app):
    assert app("chat").stderr.startswith("exact")


def test_chat_on_a_terminal(app):
    with Terminal(app, "chat", "small", "--temperature", 0, "--ignore-eos") as terminal:
        terminal.prompt()
        terminal.type("never sent")
        terminal.expect("never sent")
        terminal.type("\x03")
        terminal.prompt()
        terminal.type("is the capital of France? é\x7f\x7f\x01What \r")  # Two backspaces, then Ctrl-A.
        terminal.expect("Paris")
        terminal.type("\x03")
        assert "stopped" in terminal.prompt()
        terminal.type("\x04")
        assert terminal.process.wait(timeout=120) == 0
    with Terminal(app, "chat", "small", *GREEDY) as terminal:
        terminal.prompt()
        terminal.type("\x1b[A\r")  # The up arrow recalls the last chat's line.
        terminal.expect(QUESTION)
        terminal.expect("Paris")


def saved_history(cli):
    """libedit writes white space as octal escapes, after a line that names its format."""
    return [line.encode().decode("unicode_escape") for line in (cli.home / "chat_history").read_text().splitlines()[1:]]


@pytest.mark.parametrize(
    "keys",
    [
        ["\x1b[200~one\r\ttwo\r/exit\x1b[201~", "\r"],
        ["one\r\ttwo\r/exit", "\r"],
        ["one\r\n\ttwo\r\n/exit\r\n"],
        ['\x1b[200~"""\rone\r\ttwo\r/exit\r"""\x1b[201~\r'],
    ],
    ids=["marked", "unmarked", "with its own end", "in quotes"],
)
def test_a_paste_is_one_message(app, tokenizer, keys):
    with Terminal(app, "chat", "small", "--max-tokens", 1) as terminal:
        assert "\x1b[?2004h" in terminal.prompt()
        for burst in keys:
            terminal.type(burst)
            terminal.expect("exit" if burst is keys[0] else "\n")
        size = len(templated(tokenizer, message("user", "one\n\ttwo\n/exit")))
        assert f"prompt of {size}" in terminal.prompt()
        terminal.type("\x04")
        assert terminal.process.wait(timeout=120) == 0


def test_two_chats_share_the_history(app):
    with Terminal(app, "chat", "noise", *GREEDY) as first, Terminal(app, "chat", "noise", *GREEDY) as second:
        first.prompt()
        second.prompt()
        for terminal, line in [(first, "from one"), (second, "from the other")]:
            terminal.type(line + "\r")
            terminal.expect("tok/s")
    assert saved_history(app)[-2:] == ["from one", "from the other"]
    assert (app.home / "chat_history").stat().st_mode & 0o077 == 0


def test_bench(app, write):
    lines = [
        {"task": task, "id": number, "messages": [message("user", text)]}
        for number, (task, text) in enumerate([("chat", QUESTION), ("code", "Write fizzbuzz."), ("chat", QUESTION)])
    ]
    path = write("prompts.jsonl", "\r\n\r\n".join(map(json.dumps, lines)))
    options = ["--prompts", path, "--prompt-tokens", 16, "--repeats", 1, "--max-tokens", 6]
    report = app.json("bench", "small", *options)
    assert report["prefill_tok_s"] > 0 and report["decode_tok_s"] > 0
    assert list(report["pass_ms"]) == list(report["step_ms"]) == ["1", "2", "4", "8", "16", "32"]
    first, _, again = report["prompts"]
    assert first["text"] == again["text"] == app.json("run", "small", QUESTION, *GREEDY, "--max-tokens", 6)["text"]
    chat, code = report["tasks"]["chat"], report["tasks"]["code"]
    assert chat["tok_s"] == pytest.approx((chat["tokens"] - 2) / (first["decode_seconds"] + again["decode_seconds"]))
    assert report["geomean_tok_s"] == pytest.approx(math.sqrt(chat["tok_s"] * code["tok_s"]))
    assert "Geometric mean" in app("bench", "small", *options).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "no prompts"), ('\n{"task": "chat"}', "line 2"), ('{"messages": 1}', "line 1"), ("{", "not valid JSON")],
)
def test_bad_prompts_files(cli, write, content, cause):
    error = cli.error("bench", "small", "--prompts", write("bad.jsonl", content))
    assert "bad.jsonl" in error and cause in error


def test_perplexity_matches_transformers(app, smollm2_folder, tokenizer, write):
    model = AutoModelForCausalLM.from_pretrained(smollm2_folder, dtype=torch.float32)
    windows = torch.tensor([tokenizer.encode(PROSE)[:40]]).split(24, dim=1)
    with torch.no_grad():
        loss = sum(model(window, labels=window).loss.item() * (window.shape[1] - 1) for window in windows) / 38
    saved_on_windows = write("prose.txt", "\ufeff" + PROSE.replace("\n", "\r\n"))
    report = app.json("eval", "exact", "--text", saved_on_windows, "--ctx", 24, "--max-tokens", 40)
    assert report["tokens"] == 38
    assert report["perplexity"] == pytest.approx(math.exp(loss), rel=5e-3)


def test_eval_against_another_model(app, write):
    path = write("prose.txt", PROSE)
    same = app.json("eval", "small", "--text", path, "--against", "small")
    assert (same["kl"], same["top1_agreement"]) == (0, 1)
    other = app.json("eval", "small", "--text", path, "--against", "exact")
    assert 0.001 < other["kl"] < 1 and other["top1_agreement"] > 0.5
    assert other["perplexity"] == same["perplexity"]
    assert other["against"]["perplexity"] == app.json("eval", "exact", "--text", path)["perplexity"]
    assert "vocabulary" in app.error("eval", "small", "--text", path, "--against", "noise")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"a", "too short"), (b"ok\ncaf\xe9", "line 2"), ("text".encode("utf-16-le"), "save it as UTF-8")],
)
def test_bad_eval_texts(app, write, content, cause):
    assert cause in app.error("eval", "small", "--text", write("bad.txt", content))


def test_cuda_without_a_gpu_says_why_before_anything_is_downloaded(cli):
    assert "cannot use CUDA: " in cli.error(
        "run", "owner/model", "Hi", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""}
    )
