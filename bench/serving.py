"""Times the server: one client beside the command line, several beside llama-server, a cached turn, and a schema."""

import argparse
import json
import re
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from engines import COPPICE, LOOPBACK, Messages, coppice_reply, llama_server

CLIENTS = 4
TEXT = {"type": "string"}
PERSON = {"name": TEXT, "city": TEXT, "occupation": TEXT, "age": {"type": "integer"}, "biography": TEXT}
SCHEMA = {"type": "array", "items": {"type": "object", "properties": PERSON, "required": list(PERSON)}, "minItems": 3}
PEOPLE = f"List five invented people as a JSON array on one line. Give each these fields: {', '.join(PERSON)}."


@contextmanager
def coppice_server(model: str) -> Iterator[str]:
    """A fresh one, so that nothing is carried from one measurement to the next."""
    with subprocess.Popen([COPPICE, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr is not None
        log = ""
        while not (found := re.search(r"Listening at (\S+)/v1", log)):
            if not (line := server.stderr.readline()):
                raise SystemExit(log)
            log += line
        threading.Thread(target=server.stderr.read, daemon=True).start()
        try:
            yield found[1]
        finally:
            server.terminate()


def post(address: str, messages: Messages, **fields: object) -> Any:
    body = json.dumps({"messages": messages, "temperature": 0, **fields}).encode()
    return LOOPBACK.open(
        urllib.request.Request(f"{address}/v1/chat/completions", body, {"Content-Type": "application/json"})
    )


def streamed(address: str, messages: Messages, **fields: object) -> tuple[float, float]:
    """The seconds to the first token, and the tokens a second after it, by the client's clock."""
    start, first, tokens = time.perf_counter(), 0.0, 0
    with post(address, messages, stream=True, **fields) as response:
        for chunk in (json.loads(line[6:]) for line in response if line.startswith(b"data: {")):
            if not first and (chunk["choices"][0]["delta"].get("content") or "timings" in chunk):
                first = time.perf_counter()
            tokens = chunk.get("timings", {}).get("predicted_n", tokens)
    return first - start, (tokens - 1) / (time.perf_counter() - first)


def total_speed(address: str, prompts: list[Messages], tokens: int) -> float:
    """Over the whole time, prompts included."""

    def ask(messages: Messages) -> int:
        with post(address, messages, max_tokens=tokens) as response:
            return int(json.load(response)["usage"]["completion_tokens"])

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(ask, prompts)) / (time.perf_counter() - start)


def compare(name: str, rounds: int, ours: Callable[[int], float], other: Callable[[int], float]) -> None:
    # The sides swap places, since the second finds the model's file and memory warm.
    pairs = [(other(i), ours(i))[::-1] if i % 2 else (ours(i), other(i)) for i in range(rounds)]
    figures = ", ".join(f"{one:.1f} against {two:.1f}" for one, two in pairs)
    print(f"{name}: {median(one / two for one, two in pairs):.2f}x ({figures} tok/s)", flush=True)


def time_next_turn(model: str, text: str) -> None:
    first = [{"role": "user", "content": f"{text}\n\nWhat is this about?"}]
    with coppice_server(model) as address:
        start = time.perf_counter()
        with post(address, first, max_tokens=16) as response:
            reply = json.load(response)
        cold = time.perf_counter() - start - reply["timings"]["predicted_ms"] / 1000
        # Not the reply as it was, as when a template drops its thought.
        later = [{"role": "assistant", "content": "It is a manual."}, {"role": "user", "content": "Say more."}]
        warm, _ = streamed(address, first + later, max_tokens=2)
    print(f"{reply['usage']['prompt_tokens']} tokens: cold {cold:.1f} s, next turn {warm:.2f} s, {warm / cold:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--prompts", type=Path, help="JSON lines of messages, for the speeds")
    parser.add_argument("--llama-server", type=Path)
    parser.add_argument("--gguf", type=Path)
    parser.add_argument("--long-text", type=Path, help="the first message of a long chat")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    if args.long_text:
        time_next_turn(args.model, args.long_text.read_text())
    if not args.prompts:
        return
    prompts = [json.loads(line)["messages"] for line in args.prompts.read_text().splitlines()]

    def served(messages: Messages, **fields: object) -> float:
        with coppice_server(args.model) as address:
            return streamed(address, messages, max_tokens=args.tokens, **fields)[1]

    def from_cli(index: int) -> float:
        reply = coppice_reply(args.model, prompts[index], "--temperature", 0, "--max-tokens", args.tokens)
        return reply.tokens / reply.seconds

    def ours_together(index: int) -> float:
        with coppice_server(args.model) as address:
            return total_speed(address, prompts[index :: args.rounds][:CLIENTS], args.tokens)

    def peer_together(index: int) -> float:
        with llama_server(args.llama_server, ["-m", args.gguf, "-np", CLIENTS, "-c", 1024 * CLIENTS]) as address:
            return total_speed(address, prompts[index :: args.rounds][:CLIENTS], args.tokens)

    people = [{"role": "user", "content": PEOPLE}]
    compare("One client, against the CLI", args.rounds, lambda index: served(prompts[index]), from_cli)
    compare(
        "A schema, against none", args.rounds, lambda _: served(people, json_schema=SCHEMA), lambda _: served(people)
    )
    if args.llama_server:
        compare(f"{CLIENTS} clients, against llama-server", args.rounds, ours_together, peer_together)


if __name__ == "__main__":
    main()
