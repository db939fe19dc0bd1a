"""Runs Coppice and its peers in turn on one model, prints the results, and draws the README's chart.

The machine should be otherwise idle. Engines alternate prompt by prompt and round by round, so that a machine whose
speed drifts affects them alike. docs/performance.md has the method.
"""

import argparse
import json
import shlex
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import report
from engines import COPPICE, coppice_bench, coppice_reply, llama_bench, llama_reply, llama_server, output_of

MAX_TOKENS = 256


def time_replies(args: argparse.Namespace) -> list[dict[str, Any]]:
    by_task = defaultdict(list)
    for line in args.prompts.read_text().splitlines():
        prompt = json.loads(line)
        by_task[prompt["task"]].append(prompt)
    turns = [(index, prompt) for prompts in by_task.values() for index, prompt in enumerate(prompts)]
    server, peer = args.llama / "llama-server", ["-m", args.gguf, "-t", args.threads]
    results = []
    with llama_server(server, peer) as plain_peer:
        for index, prompt in sorted(turns, key=lambda turn: turn[0]):
            if index % args.every != 0 and prompt["task"] not in report.HEADLINE_TASKS:
                continue
            messages = prompt["messages"]
            ours = (args.model, messages, "--threads", args.threads, "--seed", index, "--temperature")
            runs = {report.PEER: llama_reply(plain_peer, messages, args.plain_tokens)}
            builds = [(report.OURS, COPPICE), *([(report.EARLIER, args.earlier)] if args.earlier else [])]
            # The builds swap places, since the second finds the model's file and memory warm.
            replies = {
                name: coppice_reply(*ours, 0, "--max-tokens", MAX_TOKENS, program=program)
                for name, program in (builds[::-1] if index % 2 else builds)
            }
            runs |= {name: replies[name] for name, _ in builds}
            if index % args.every == 0:
                runs[report.OURS_PLAIN] = coppice_reply(*ours, 0, "--max-tokens", args.plain_tokens, "--draft", "off")
                runs[report.OURS_SAMPLED] = coppice_reply(*ours, 0.7, "--max-tokens", MAX_TOKENS)
                for flags in args.speculate:
                    with llama_server(server, [*peer, *shlex.split(flags)]) as address:
                        runs[f"{report.PEER_SPECULATING} {flags}"] = llama_reply(address, messages, MAX_TOKENS)
            speeds = " ".join(f"{run.tokens / max(run.seconds, 1e-9):.1f}" for run in runs.values())
            print(prompt["id"], speeds, flush=True)
            results.append({"task": prompt["task"], "runs": {mode: asdict(run) for mode, run in runs.items()}})
    return results


def time_passes(args: argparse.Namespace) -> list[dict[str, dict[str, float]]]:
    rounds = []
    for _ in range(args.rounds):
        peer = ["-m", args.gguf, "-t", args.threads]
        figures = {"llama.cpp": llama_bench(args.llama / "llama-bench", peer, args.repeats)}
        if args.ceiling:
            figures["machine"] = {
                "memory GB/s": float(output_of(args.ceiling.resolve()).split(b"memory_gb_per_s")[1].split()[0])
            }
        figures["Coppice"] = coppice_bench(args.model, "--threads", args.threads, "--repeats", args.repeats)
        if args.ik:
            figures["ik_llama.cpp"] = llama_bench(args.ik / "llama-bench", [*peer, "-rtr", 1], args.repeats)
        print(figures, flush=True)
        rounds.append(figures)
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file, which keeps whatever is not measured again")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--gguf", type=Path, help="the same model for the peers")
    parser.add_argument("--llama", type=Path, help="the folder of llama-server and llama-bench")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench")
    parser.add_argument("--earlier", type=Path, help="another build of coppice, to answer each prompt too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompts", type=Path, help="time replies to these lines of {task, id, messages}")
    parser.add_argument("--speculate", action="append", default=[], help="llama-server's flags for a speculative mode")
    parser.add_argument("--every", type=int, default=1, help="run all but the headline pair on every Nth prompt only")
    parser.add_argument("--plain-tokens", type=int, default=MAX_TOKENS, help="both engines' limit in plain decoding")
    parser.add_argument("--rounds", type=int, default=0, help="time single passes and prefill this many times")
    parser.add_argument("--repeats", type=int, default=3, help="timings of each pass within a round")
    parser.add_argument("--ceiling", type=Path, help="a program that prints 'memory_gb_per_s N', run in each round")
    parser.add_argument("--chart", type=Path, help="where to draw the chart")
    parser.add_argument("--title", default="", help="the chart's title: model, machine and threads")
    args = parser.parse_args()
    if (args.prompts or args.rounds) and not (args.gguf and args.llama):
        parser.error("measuring needs --gguf and --llama")

    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    for name, wanted, measure in (("replies", args.prompts, time_replies), ("passes", args.rounds, time_passes)):
        if wanted:
            results[name] = measure(args)
            args.results.write_text(json.dumps(results))
    if "replies" in results:
        report.print_replies(results["replies"])
        if args.chart:
            report.draw_chart(results["replies"], args.title, args.chart)
    if "passes" in results:
        report.print_passes(results["passes"])


if __name__ == "__main__":
    main()
