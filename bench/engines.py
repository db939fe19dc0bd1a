"""Runs Coppice and its peers, each the way its users would, and reads back their own timings."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

BIN = Path(__file__).resolve().parents[1] / "build" / "bin"
COPPICE = BIN / "coppice"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
Messages = list[dict[str, str]]


@dataclass
class Decoding:
    """The tokens after a reply's first, and what they took."""

    tokens: int
    seconds: float
    passes: int = 0


def output_of(*command: object, stdin: str = "", isa: str = "") -> bytes:
    variables = os.environ | ({"COPPICE_ISA": isa} if isa else {})
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin.encode(), env=variables, capture_output=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr.decode(errors='replace')[-2000:]}")
    return result.stdout


def coppice_json(*arguments: object, stdin: str = "", program: Path = COPPICE, isa: str = "") -> Any:
    return json.loads(output_of(program, *arguments, "--json", stdin=stdin, isa=isa))


def coppice_reply(model: str, messages: Messages, *flags: object, program: Path = COPPICE, isa: str = "") -> Decoding:
    """A fresh process each time, so that nothing is carried from one prompt to the next."""
    arguments = ("run", model, "--messages-file", "/dev/stdin", *flags)
    reply = coppice_json(*arguments, stdin=json.dumps(messages), program=program, isa=isa)
    return Decoding(len(reply["tokens"]) - 1, reply["decode_seconds"], reply["target_passes"])


@contextmanager
def llama_server(program: Path, flags: Sequence[object]) -> Iterator[str]:
    """Yields the address of a llama-server on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [program, "--host", "127.0.0.1", "--port", port, "-c", 2048, "-np", 1, "-fa", "on", *flags]
    with subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(1200):
                try:
                    LOOPBACK.open(f"{address}/health").close()
                    break
                except urllib.error.URLError:
                    if server.poll() is not None:
                        raise SystemExit(f"llama-server did not start with {flags}") from None
                    time.sleep(0.1)
            yield address
        finally:
            server.kill()


def llama_reply(address: str, messages: Messages, max_tokens: int, fields: dict[str, object] | None = None) -> Decoding:
    body = json.dumps({"messages": messages, "temperature": 0, "max_tokens": max_tokens, **(fields or {})}).encode()
    request = urllib.request.Request(f"{address}/v1/chat/completions", body, {"Content-Type": "application/json"})
    with LOOPBACK.open(request) as response:
        timings = json.load(response)["timings"]
    return Decoding(timings["predicted_n"] - 1, timings["predicted_ms"] / 1000)


def llama_speeds(program: Path, flags: Sequence[object], repeats: int) -> dict[int, float]:
    """A llama-bench's median tokens a second, by the prompt's length; 0 is decoding."""
    report = output_of(program, "-fa", 1, "-r", repeats, "-o", "json", *flags).decode()
    # ik_llama.cpp prints its log into the middle of its JSON.
    tests = re.findall(r'"n_prompt": (\d+).*?"samples_ts": (\[.*?\])', report, re.DOTALL)
    return {int(rows): median(json.loads(speeds)) for rows, speeds in tests}


def llama_bench(program: Path, flags: Sequence[object], repeats: int) -> dict[str, float]:
    """Pass times in milliseconds and speeds in tokens a second, under the names that `coppice bench` results get."""
    figures = {}
    for rows, speed in llama_speeds(program, ["-p", "4,8,16,256", "-n", 8, *flags], repeats).items():
        if rows == 256:
            figures["prefill tok/s"] = speed
        else:
            figures[f"pass of {max(rows, 1)}, ms"] = 1000 * max(rows, 1) / speed
        if rows == 0:
            figures["plain tok/s"] = speed
    return figures


def coppice_bench(model: str, *flags: object) -> dict[str, float]:
    report = coppice_json("bench", model, "--draft", "off", *flags)
    passes = {f"pass of {nodes}, ms": ms for nodes, ms in report["pass_ms"].items()}
    speeds = {"plain tok/s": report["decode_tok_s"], "prefill tok/s": report["prefill_tok_s"]}
    return {**speeds, "token bytes": report["token_bytes"], **passes}
