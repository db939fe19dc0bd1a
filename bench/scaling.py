"""Gives the server's time and peak memory for a usual request of each kind, and at ten times its size. For Linux."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError

from engines import COPPICE, LOOPBACK, output_of

# Its passes cost next to nothing, and the cases that read a long prompt only count its tokens.
MODEL = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "vocab_size": 256,
    "max_position_embeddings": 65536,
}
CHAT = "/v1/chat/completions"
COUNT = "/v1/messages/count_tokens"
HELLO = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
MIB = 1 << 20
# Takes a size, the number of the repeat and the store's folder. Gives a path, and a body unless it is a GET.
Case = Callable[[int, int, Path], tuple[str, object]]


def long_text(size: int, _repeat: int, _home: Path) -> tuple[str, object]:
    return COUNT, {**HELLO, "messages": [{"role": "user", "content": "word " * (size * 200)}]}


def many_keys(size: int, _repeat: int, _home: Path) -> tuple[str, object]:
    return CHAT, {**HELLO, "extra": [{f"key{key}": [key] for key in range(size)}] * 10}


def many_messages(size: int, _repeat: int, _home: Path) -> tuple[str, object]:
    turns = [{"role": ("user", "assistant")[turn % 2], "content": "word " * 40} for turn in range(size + 1)]
    return COUNT, {**HELLO, "messages": turns}


def many_tools(size: int, repeat: int, _home: Path) -> tuple[str, object]:
    """Each repeat has other names, so that its grammar is compiled anew."""

    def tool(name: str) -> object:
        properties = {f"{name}_path": {"type": "string"}, f"{name}_limit": {"type": "integer"}}
        return {
            "type": "function",
            "function": {"name": name, "parameters": {"type": "object", "properties": properties}},
        }

    return CHAT, {**HELLO, "tools": [tool(f"t{repeat}_{index}") for index in range(size)], "tool_choice": "required"}


def logprobs(size: int, _repeat: int, _home: Path) -> tuple[str, object]:
    return CHAT, {**HELLO, "max_tokens": size, "ignore_eos": True, "logprobs": True, "top_logprobs": 20}


def saved_chats(size: int, repeat: int, home: Path) -> tuple[str, object]:
    if repeat == 0:
        messages = [{"role": "user", "content": "word " * 200}] * 30
        text = json.dumps({"revision": 1, "title": "A chat", "messages": messages, "version": 1})
        (home / "chats").mkdir(exist_ok=True)
        for index in range(size):
            (home / "chats" / f"{index}.json").write_text(text)
    return "/app/chats", None


CASES: dict[str, tuple[int, Case]] = {
    "KB of text": (100, long_text),
    "keys in each of 10 objects": (1000, many_keys),
    "messages": (200, many_messages),
    "tools": (20, many_tools),
    "tokens with logprobs": (100, logprobs),
    "saved chats": (100, saved_chats),
}


@dataclass
class Cost:
    seconds: float  # The best of the repeats, less the model's own passes.
    peak: int  # Bytes of resident memory, above that after one small request.
    set_aside: int  # What the server expected to need at most.


def fetch(url: str, body: object = None) -> bytes:
    try:
        with LOOPBACK.open(url, None if body is None else json.dumps(body).encode()) as response:
            return bytes(response.read())
    except HTTPError as error:
        raise SystemExit(f"{url}: {error.read().decode()}") from error


def number_after(label: str, text: str) -> int:
    found = re.search(rf"^{label}\s+([\d.e+]+)", text, re.MULTILINE)
    assert found is not None
    return int(float(found[1]))


@contextmanager
def tiny_store(program: Path) -> Iterator[Path]:
    """Sets COPPICE_HOME to a store with a model named tiny."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as source:
        os.environ["COPPICE_HOME"] = home
        Path(source, "config.json").write_text(json.dumps(MODEL))
        output_of(program, "pull", source, "--random-weights", "--name", "tiny")
        yield Path(home)


@contextmanager
def tiny_server(program: Path, home: Path) -> Iterator[tuple[str, int]]:
    """Gives its address and its process's id."""
    log = home / "log"
    with log.open("w") as stderr:
        server = subprocess.Popen([program, "serve", "tiny", "--port", "0", "--threads", "1"], stderr=stderr)
    try:
        while not (found := re.search(r"Listening at (\S+)/v1", log.read_text())):
            if server.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.02)
        yield found[1], server.pid
    finally:
        server.terminate()
        server.wait()


def measure(program: Path, home: Path, case: Case, size: int, repeats: int) -> Cost:
    """On a fresh server, since a process's peak never falls."""
    with tiny_server(program, home) as (url, process):
        status = Path(f"/proc/{process}/status")
        fetch(url + CHAT, HELLO)
        before = number_after("VmHWM:", status.read_text())
        times = []
        for repeat in range(repeats):
            path, body = case(size, repeat, home)
            start = time.perf_counter()
            answer = fetch(url + path, body)
            seconds = time.perf_counter() - start
            timings = json.loads(answer)["timings"] if path == CHAT else {}
            times.append(seconds - (timings.get("prompt_ms", 0) + timings.get("predicted_ms", 0)) / 1000)
        peak = (number_after("VmHWM:", status.read_text()) - before) << 10
        metrics = fetch(url + "/metrics").decode()
        return Cost(min(times), peak, number_after("coppice_request_memory_peak_bytes", metrics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=COPPICE)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tiny_store(options.program) as home:
        print("| Request | Milliseconds | Ratio | Peak MiB | Set aside, MiB |\n|---|---|---|---|---|")
        for name, (size, case) in CASES.items():
            usual, large = (measure(options.program, home, case, n, options.repeats) for n in (size, 10 * size))
            cells = [
                f"{size:,} and {10 * size:,} {name}",
                f"{1000 * usual.seconds:.1f}, {1000 * large.seconds:.1f}",
                f"{large.seconds / usual.seconds:.1f}",
                f"{usual.peak / MIB:.1f}, {large.peak / MIB:.1f}",
                f"{usual.set_aside / MIB:.1f}, {large.set_aside / MIB:.1f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
