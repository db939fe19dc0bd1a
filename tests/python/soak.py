"""Sends a server mixed requests, with hang-ups and bad input. Run by hand: soak.py MODEL [REQUESTS [MEMORY]]"""

import json
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import CHAT, Server, tool, user

WORDS = "rain code cat tea why seven é 漢 <|im_end|> \n".split(" ")
JUNK = [None, -1, 1e99, "", "x", [], [[]], {}, {"type": 1}, True, [{"type": "text"}]]
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}, "required": ["b"]}


def resident_bytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def spoil(value, draw):
    """Replaces one part, at any depth, with junk."""
    if not isinstance(value, (dict, list)) or not value or draw.random() < 0.15:
        return draw.choice(JUNK)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(value[key], draw)
    return value


def send_one(server, seed):
    draw = random.Random(seed)
    text = " ".join(draw.choices(WORDS, k=draw.choice([1, 3, 8, 20])))
    function = tool("f", a={"type": "string"})["function"]
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]}
    path, body = draw.choice(
        [
            (CHAT, {"messages": user(text), "n": 2, "logprobs": True, "stop": ["e"]}),
            (CHAT, {"messages": user(text), "response_format": {"type": "json_schema", "schema": SCHEMA}}),
            (CHAT, {"messages": user(text), "tools": [function], "tool_choice": "required"}),
            ("/v1/completions", {"prompt": text, "logit_bias": {"5": 2}}),
            ("/v1/responses", {"input": user(text), "tools": [{"type": "function", **function}]}),
            (
                "/v1/messages",
                {"messages": [*user(text), use, *user(text)], "tools": [{"name": "f", "input_schema": SCHEMA}]},
            ),
        ]
    )
    body = json.loads(json.dumps({**body, "stream": draw.random() < 0.5}))
    fate = draw.choice(["plain", "plain", "spoiled", "leaves"])
    if fate == "spoiled":
        body = spoil(body, draw)
    if isinstance(body, dict):
        body |= dict.fromkeys(["max_tokens", "max_output_tokens"], 400 if fate == "leaves" else draw.randint(1, 8))
    if fate == "leaves":
        connection = server.open(path, {**body, "stream": True})
        response = connection.getresponse()
        response.read(draw.choice([0, 700]))
        response.close()
        connection.close()
        return response.status
    response = server.request(path, body)
    assert response.status < 500 and '"api_error"' not in response.text and "response.failed" not in response.text, (
        body,
        response.text,
    )
    assert response.status == 200 or fate == "spoiled", (body, response.text)
    return response.status


def soak(server, count, first=0):
    """Counts the statuses."""
    with ThreadPoolExecutor(10) as pool:
        return Counter(pool.map(lambda seed: send_one(server, seed), range(first, first + count)))


if __name__ == "__main__":
    from conftest import ROOT, Cli

    model, count, memory = [*sys.argv[1:], *["2000", "400M"][len(sys.argv) - 2 :]]
    cli = Cli(ROOT / "build/bin/coppice", "")
    cli.env = None  # The user's own store.
    with Server(cli, model, "--memory", memory, "--ctx", 2048) as running:
        for start in range(0, int(count), 200):
            statuses = soak(running, 200, start)
            print(start + 200, dict(statuses), resident_bytes(running.process.pid) >> 20, "MiB", flush=True)
        print("peak", resident_bytes(running.process.pid, "VmHWM") >> 20, "MiB")
