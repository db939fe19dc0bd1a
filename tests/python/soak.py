"""Sends a server mixed requests, with large bodies, hang-ups and bad input, and reports what went wrong."""

import argparse
import http.client
import json
import os
import random
import re
import socket
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving import CHAT, Server, tool, user, wait_for

WORDS = "rain code cat tea why seven é 漢 \ud83d <|im_end|> \n".split(" ")
JUNK = [None, -1, 1e99, "", "x", [], [[]], {}, {"type": 1}, True, [{"type": "text"}]]
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}, "required": ["b"]}
TINY = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "vocab_size": 256,
    "max_position_embeddings": 32768,
}
HANG_SECONDS = 60
CLIENTS = 12


def install_random(cli, name, **changes):
    """Installs a tiny Llama with random weights, which reads a byte at a time."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(TINY | changes))
        cli("pull", folder, "--random-weights", "--name", name)
    return name


def resident_bytes(pid, field="VmRSS"):
    if sys.platform != "linux":
        pytest.skip("it reads a process's memory from /proc")
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def spoil(value, draw):
    """Replaces one part, at any depth, with junk."""
    if not isinstance(value, (dict, list)) or not value or draw.random() < 0.15:
        return draw.choice(JUNK)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(value[key], draw)
    return value


def usual_request(draw):
    text = " ".join(draw.choices(WORDS, k=draw.choice([1, 3, 8, 20])))
    # Hundreds of different schemas, so that no cache of grammars holds them all.
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {f"c{draw.randrange(300)}": {"enum": [1, "two"]}}}
    function = tool("f", **schema["properties"])["function"]
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]}
    return draw.choice(
        [
            (CHAT, {"messages": user(text)}),
            (CHAT, {"messages": user(text), "n": 2, "logprobs": True, "top_logprobs": 20, "stop": ["e"]}),
            (CHAT, {"messages": user(text), "response_format": {"type": "json_schema", "schema": schema}}),
            (CHAT, {"messages": user(text), "tools": [function], "tool_choice": "required"}),
            ("/v1/completions", {"prompt": [text, text], "logprobs": 3, "logit_bias": {"5": 2}}),
            ("/v1/responses", {"input": user(text), "tools": [{"type": "function", **function}]}),
            ("/v1/messages", {"messages": user(text), "system": text}),
            (
                "/v1/messages",
                {"messages": [*user(text), use, *user(text)], "tools": [{"name": "f", "input_schema": schema}]},
            ),
        ]
    )


def large_body(draw):
    """Of 10 KB to 16 MB. Many are past the window or the memory for requests."""
    size = int(10 ** draw.uniform(4, 7.2))

    def repeated(item):
        return b",".join([item] * (size // (len(item) + 1)))

    hello = b'"messages":[{"role":"user","content":"Hi"}]'
    fields = draw.choice(
        [
            lambda: b'"messages":[%s]' % repeated(b'{"role":"user","content":"a"}'),
            lambda: b'"messages":[{"role":"user","content":"%s"}]' % (b"a" * size),
            lambda: b'%s,"extra":[%s]' % (hello, repeated(draw.choice([b"0", b"{}", b'{"a":[""]}']))),
            lambda: b'%s,"extra":"%s"' % (hello, b"A" * size),
            lambda: hello + b"\n" * size + b"?",
        ]
    )()
    return b'{"max_tokens":1,%s}' % fields


def outcome_of(server, seed):
    """The status, or a word on what went wrong."""
    draw = random.Random(seed)
    (fate,) = draw.choices(["plain", "spoiled", "leaves", "large", "leaves its upload"], [58, 20, 20, 1.5, 0.5])
    if fate == "leaves its upload":
        with socket.create_connection(("127.0.0.1", server.port), HANG_SECONDS) as client:
            client.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n{")
        return "left"
    path, body = (CHAT, large_body(draw)) if fate == "large" else usual_request(draw)
    if fate != "large":
        body = json.loads(json.dumps({**body, "stream": fate == "leaves" or draw.random() < 0.5}))
        body = spoil(body, draw) if fate == "spoiled" else body
    if isinstance(body, dict):
        body |= dict.fromkeys(["max_tokens", "max_output_tokens"], 100 if fate == "leaves" else draw.randint(1, 8))
    connection = server.open(path, body if isinstance(body, bytes) else json.dumps(body).encode())
    try:
        connection.sock.settimeout(HANG_SECONDS)
        with connection.getresponse() as response:
            text = response.read(draw.choice([0, 700]) if fate == "leaves" else None).decode(errors="replace")
    finally:
        connection.close()
    allowed = {"spoiled": (200, 400), "large": (200, 400, 413)}.get(fate, (200,))
    if response.status not in allowed or '"api_error"' in text or "response.failed" in text:
        return f"WRONG: {response.status} {text[-300:]} (seed {seed}, {fate}, {path})"
    return str(response.status)


def soak(server, count, first=0):
    """Counts the outcomes. Those in capitals are faults."""

    def attempt(seed):
        try:
            return outcome_of(server, seed)
        except TimeoutError:
            return f"HANG (seed {seed})"
        except (OSError, http.client.HTTPException) as error:
            return f"BROKEN: {error!r} (seed {seed})" if server.process.poll() is None else "CRASH"

    with ThreadPoolExecutor(CLIENTS) as pool:
        return Counter(pool.map(attempt, range(first, first + count)))


def faults_in(outcomes):
    return [outcome for outcome in outcomes if outcome[0].isupper()]


def is_at_rest(server):
    return sum(server.metric(name) for name in ("requests_running", "requests_waiting", "request_memory_bytes")) == 0


def main() -> int:
    from conftest import ROOT, Cli

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="an installed model (default: a tiny random one, in a store of its own)")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--memory", type=int, default=128, metavar="MIB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        cli = Cli(Path(os.environ.get("COPPICE_BIN_DIR", ROOT / "build/bin")) / "coppice", home)
        if options.model:
            cli.env = None  # The user's own store.
        flags = [options.model] if options.model else [install_random(cli, "tiny"), "--threads", 1]
        server = Server(cli, *flags, "--memory", f"{options.memory}M", "--ctx", 2048)
        outcomes, peak, start = Counter(), 0, time.monotonic()
        try:
            for first in range(0, options.requests, 1000):
                outcomes += soak(server, min(1000, options.requests - first), first)
                if server.process.poll() is not None:
                    print(f"CRASH with status {server.process.returncode}:\n{server.log[-2000:]}")
                    return 1
                now, peak = (resident_bytes(server.process.pid, field) >> 20 for field in ("VmRSS", "VmHWM"))
                print(f"{outcomes.total()} requests, {time.monotonic() - start:.0f} s, {now} MiB", flush=True)
            wait_for(lambda: is_at_rest(server), HANG_SECONDS)
        finally:
            server.process.kill()
    faults = faults_in(outcomes)
    print(*faults[:20], {outcome: count for outcome, count in outcomes.items() if outcome not in faults}, sep="\n")
    hangs = sum(fault.startswith("HANG") for fault in faults)
    print(f"no crash, {hangs} hangs, {len(faults) - hangs} other faults; peak {peak} MiB of {options.memory}")
    return int(bool(faults) or peak > options.memory)


if __name__ == "__main__":
    sys.exit(main())
