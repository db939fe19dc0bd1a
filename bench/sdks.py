"""Times each SDK's streaming beside the command line's. Each is a fresh process that prints pieces as they come."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from engines import BIN, COPPICE, output_of

PROMPT = "Write a long story about a lighthouse keeper."
# Each takes the model, its options as JSON, and the prompt.
PROGRAMS = {
    "sync.py": """
import json, sys, coppice
for piece in coppice.ChatSession(sys.argv[1], **json.loads(sys.argv[2])).stream(sys.argv[3]):
    print(piece, end="", flush=True)
""",
    "async.py": """
import asyncio, json, sys, coppice
async def main():
    async for piece in coppice.ChatSession(sys.argv[1], **json.loads(sys.argv[2])).stream(sys.argv[3]):
        print(piece, end="", flush=True)
asyncio.run(main())
""",
    "stream.mjs": """
import { ChatSession } from "coppice";
const [model, options, prompt] = process.argv.slice(2);
for await (const piece of new ChatSession(model, JSON.parse(options)).stream(prompt)) process.stdout.write(piece);
""",
    "stream.cpp": """
#include <coppice/coppice.h>
#include <unistd.h>
int main(int, char** argv) {
  coppice_session* session;
  coppice_stream* stream;
  const coppice_event* event;
  coppice_session_open(coppice_text_of(argv[1]), coppice_text_of(argv[2]), &session);
  coppice_session_send(session, coppice_text_of(argv[3]), {}, &stream);
  while (coppice_stream_next(stream, -1, &event) == COPPICE_OK) {
    if (event->kind == COPPICE_EVENT_END) return 0;
    if (event->kind == COPPICE_EVENT_TEXT && write(1, event->text.data, event->text.size) < 0) break;
  }
  return 1;
}
""",
}


def install(app: Path) -> dict[str, list[str]]:
    """Puts the build's packages in a folder, and gives the command for each SDK."""
    build = BIN.parent
    output_of("cmake", "--install", build, "--component", "python", "--prefix", app)
    output_of("cmake", "--install", build, "--component", "node", "--prefix", app / "node_modules/coppice")
    for name, text in PROGRAMS.items():
        (app / name).write_text(text)
    flags = [f"-I{build.parent}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lcoppice"]
    output_of("c++", "-O2", app / "stream.cpp", "-o", app / "stream", *flags)
    return {
        "C and C++": [f"{app}/stream"],
        "Python": [sys.executable, f"{app}/sync.py"],
        "Python, asyncio": [sys.executable, f"{app}/async.py"],
        "Node": ["node", f"{app}/stream.mjs"],
    }


def stream(command: list[str]) -> tuple[bytes, float]:
    """What it printed, and the seconds from its first piece to its last."""
    pieces = []
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout is not None
        while piece := os.read(process.stdout.fileno(), 1 << 16):
            pieces.append((piece, time.perf_counter()))
        if process.wait() != 0:
            log.seek(0)
            raise SystemExit(f"{command[0]} failed:\n{log.read().decode(errors='replace')}")
    times = [arrived for piece, arrived in pieces if piece.strip()]
    return b"".join(piece for piece, _ in pieces).rstrip(), times[-1] - times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--draft", default="auto")
    args = parser.parse_args()
    options = {"temperature": 0, "max_tokens": args.tokens, "ignore_eos": True, "draft": args.draft}
    flags = ["--temperature", "0", "--max-tokens", str(args.tokens), "--ignore-eos", "--draft", args.draft]
    with tempfile.TemporaryDirectory() as app:
        commands = {"command line": [str(COPPICE), "run", args.model, PROMPT, *flags]}
        commands |= {
            name: [*start, args.model, json.dumps(options), PROMPT] for name, start in install(Path(app)).items()
        }
        expected, _ = stream(commands["command line"])  # Also warms the page cache.
        speeds: dict[str, list[float]] = {name: [] for name in commands}
        names = list(commands)
        for turn in range(args.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                text, seconds = stream(commands[name])
                if text != expected:
                    raise SystemExit(f"{name} gave another text than the command line")
                speeds[name].append((args.tokens - 1) / seconds)
    print("| Through | Tokens a second | Of the command line's | Range |\n|---|---|---|---|")
    for name, values in speeds.items():
        shares = [ours / theirs for ours, theirs in zip(values, speeds["command line"], strict=True)]
        print(f"| {name} | {median(values):.1f} | {median(shares):.1%} | {min(shares):.0%} to {max(shares):.0%} |")


if __name__ == "__main__":
    main()
