"""Measures this build beside its peers on one machine, and writes the tables of docs/performance.md and the charts.

The machine should be otherwise idle. Engines alternate prompt by prompt and round by round, so that a machine whose
speed drifts affects them alike. docs/performance.md has the method.
"""

import argparse
import json
import shlex
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import report
import streaming
from engines import (
    COPPICE,
    Decoding,
    coppice_bench,
    coppice_json,
    coppice_reply,
    llama_bench,
    llama_reply,
    llama_server,
    output_of,
)

DOCS = Path(__file__).resolve().parents[1] / "docs"
MAX_TOKENS = 256
PLAIN_TOKENS = 40  # Plain decoding is fastest at a reply's start.
SMOLLM2, SMOLLM3 = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
UNFORESEEN = (
    "请详细介绍一下中国古代的四大发明，以及它们对世界的影响。",
    "Расскажи подробно, почему осенью желтеют листья.",
    "اشرح بالتفصيل كيف تتكون الغيوم والأمطار.",
)


@dataclass(frozen=True)
class Case:
    model: str
    thinks: bool = False  # And then it samples at its own temperature.
    avx2: bool = False


CASES = {
    "SmolLM2-1.7B": Case(SMOLLM2),
    "SmolLM3-3B": Case(SMOLLM3),
    "SmolLM3-3B, thinking": Case(SMOLLM3, thinks=True),
    "Granite 1B-A400M": Case(GRANITE),
    "SmolLM2-1.7B, AVX2": Case(SMOLLM2, avx2=True),
}
PASS_MODELS = {"SmolLM2-1.7B": SMOLLM2, "SmolLM3-3B": SMOLLM3, "Granite 1B-A400M": GRANITE}
DENSE_SHAPE = "Qwen3.5-9B, random weights"


def peer_flags(args: argparse.Namespace, model: str) -> list[object]:
    return ["-m", args.ggufs / f"{model.split('/')[-1]}.gguf", "-t", args.threads]


def chosen_prompts(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Every Nth of each task's."""
    seen: Counter[str] = Counter()
    for prompt in map(json.loads, args.prompts.read_text().splitlines()):
        if prompt["task"] in report.TASKS and seen[prompt["task"]] % args.every == 0:
            yield prompt
        seen[prompt["task"]] += 1


def time_replies(case: Case, args: argparse.Namespace) -> report.Replies:
    server = (args.llama_avx2 if case.avx2 else args.llama) / "llama-server"
    peer = peer_flags(args, case.model)
    fields: dict[str, object] = {"chat_template_kwargs": {"enable_thinking": case.thinks}}
    flags: list[object] = ["--threads", args.threads]
    if case.thinks:
        fields["temperature"] = 0.6
    else:
        flags += ["--temperature", 0, *(["--thinking", "off"] if case.model == SMOLLM3 else [])]
    results = []
    with llama_server(server, peer) as address:
        for index, prompt in enumerate(chosen_prompts(args)):
            messages = prompt["messages"]
            ours = partial(coppice_reply, case.model, messages, *flags, "--seed", index, isa="avx2" * case.avx2)
            runs: dict[str, Decoding] = {report.PEER: llama_reply(address, messages, PLAIN_TOKENS, fields)}
            runs[report.OURS_PLAIN] = ours("--max-tokens", PLAIN_TOKENS, "--draft", "off")
            builds = {report.OURS: COPPICE}
            if case == Case(SMOLLM2) and args.earlier:
                builds[report.EARLIER] = args.earlier
            # The builds swap places, since the second finds the machine's memory warm.
            for name in sorted(builds, reverse=index % 2 == 1):
                runs[name] = ours("--max-tokens", MAX_TOKENS, program=builds[name])
            if case == Case(SMOLLM2) and args.speculate:
                with llama_server(server, [*peer, *shlex.split(args.speculate)]) as speculating:
                    runs[report.PEER_SPECULATING] = llama_reply(speculating, messages, MAX_TOKENS)
            print(prompt["id"], {name: round(run.tokens / run.seconds, 1) for name, run in runs.items()}, flush=True)
            results.append({"task": prompt["task"], "runs": {mode: asdict(run) for mode, run in runs.items()}})
    return results


def time_passes(model: str, args: argparse.Namespace) -> report.Rounds:
    rounds = []
    for _ in range(args.rounds):
        peer = peer_flags(args, model)
        figures = {report.PEER: llama_bench(args.llama / "llama-bench", peer, 1)}
        figures[report.OURS] = ours = coppice_bench(model, "--threads", args.threads, "--repeats", 3)
        limit = 1e9 * float(output_of(args.ceiling.resolve()).split(b"memory_gb_per_s")[1].split()[0])
        ours["limit, %"] = 100 * ours["plain tok/s"] * ours.pop("token bytes") / limit
        if args.ik:
            figures["ik_llama.cpp"] = llama_bench(args.ik / "llama-bench", [*peer, "-rtr", 1], 1)
        print(figures, flush=True)
        rounds.append(figures)
    return rounds


def time_unforeseen(args: argparse.Namespace) -> report.Table:
    """Replies in languages that the drafter hardly knows."""
    flags = ("--threads", args.threads, "--temperature", 0, "--thinking", "off", "--max-tokens", 96, "--draft")
    rows = []
    for language, text in zip(("Chinese", "Russian", "Arabic"), UNFORESEEN, strict=True):
        reply = partial(coppice_reply, SMOLLM3, [{"role": "user", "content": text}], *flags)
        rounds = [(reply("off"), reply("auto")) for _ in range(args.rounds)]
        plain, drafted = (median(run.tokens / run.seconds for run in runs) for runs in zip(*rounds, strict=True))
        rows.append([language, f"{plain:.1f}", f"{drafted:.1f}", f"{drafted / plain:.2f}x"])
    return [["", "No drafts", "Default", "Ratio"], *rows]


def time_restart(args: argparse.Namespace) -> report.Table:
    """The first token of a long prompt, in two processes. The prompt is new each time that this runs."""
    with tempfile.TemporaryDirectory() as unique:
        prompt = unique + " ".join(f"{number * 7919 % 1000:03}" for number in range(1990))
    flags = ("--threads", args.threads, "--max-tokens", 1, "--prefix-cache", "4G")
    cold, warm = (coppice_json("run", SMOLLM2, *flags, stdin=prompt) for _ in range(2))
    first, second = cold["prefill_seconds"], warm["prefill_seconds"]
    row = [f"{len(cold['prompt_tokens']):,}", f"{first:.1f}", f"{second:.2f}", f"{second / first:.1%}"]
    return [["Tokens", "Cold, s", "After a restart, s", "Share"], row]


def time_streaming(args: argparse.Namespace) -> report.Table:
    arguments = [args.shape, "2G", "3150M", "8G", "--ctx", 1024, "--disk", args.disk, "--trace", args.trace]
    arguments += ["--rounds", args.rounds]
    arguments += ["--chart", DOCS / "streaming.svg", "--title", "Gemma 4 26B-A4B, random weights and replayed routes"]
    return streaming.measure(streaming.parser().parse_args(list(map(str, arguments))))


def measurements() -> dict[str, tuple[tuple[str, ...], Callable[[argparse.Namespace], Any]]]:
    """By name: the options that each needs, and what takes it."""
    peers = ("ggufs", "llama", "ceiling")
    return {
        **{
            f"replies/{name}": (
                ("prompts", "ggufs", "llama_avx2" if case.avx2 else "llama"),
                partial(time_replies, case),
            )
            for name, case in CASES.items()
        },
        **{f"passes/{name}": (peers, partial(time_passes, model)) for name, model in PASS_MODELS.items()},
        f"passes/{DENSE_SHAPE}": ((*peers, "dense_shape"), lambda args: time_passes(args.dense_shape, args)),
        "unforeseen": ((), time_unforeseen),
        "restart": ((), time_restart),
        "streaming": (("shape", "trace", "disk"), time_streaming),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file; what it already holds is not measured again")
    parser.add_argument("--only", nargs="*", choices=list(measurements()), metavar="NAME", help="take just these")
    parser.add_argument("--machine", required=True, help="its name, for the chart")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--ggufs", type=Path, help="a folder with each model at Q4_0, named as its repo is")
    parser.add_argument("--llama", type=Path, help="the folder of llama-server and llama-bench")
    parser.add_argument("--llama-avx2", type=Path, help="the same, built for AVX2 alone")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench")
    parser.add_argument("--earlier", type=Path, help="another build of coppice, to answer SmolLM2's prompts too")
    parser.add_argument("--speculate", help="llama-server's flags for speculating, on SmolLM2")
    parser.add_argument("--prompts", type=Path, help="lines of {task, id, messages}")
    parser.add_argument("--every", type=int, default=1, help="take every Nth prompt of each task")
    parser.add_argument("--rounds", type=int, default=3, help="of timing passes, other languages and streaming")
    parser.add_argument("--ceiling", type=Path, help="a program that prints 'memory_gb_per_s N', run in each round")
    parser.add_argument("--dense-shape", help="an installed Qwen3.5-9B with random weights, and its GGUF file's name")
    parser.add_argument("--shape", help="an installed Gemma 4 26B-A4B, whose experts to stream")
    parser.add_argument("--trace", type=Path, help="BigMoeOnEdge's trace of its routes")
    parser.add_argument("--disk", type=float, help="the disk's uncached speed in GB/s")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    for name, (needs, measure) in measurements().items():
        if name in results or (args.only is not None and name not in args.only):
            continue
        if missing := [f"--{option.replace('_', '-')}" for option in needs if not getattr(args, option)]:
            print(f"Not measured: {name}, which needs {', '.join(missing)}")
            continue
        print(name, flush=True)
        results[name] = measure(args)
        args.results.write_text(json.dumps(results))

    def group(kind: str, names: Iterable[str]) -> dict[str, Any]:
        return {name: results[f"{kind}/{name}"] for name in names if f"{kind}/{name}" in results}

    tables = {name: table for name, table in results.items() if "/" not in name}
    if replies := group("replies", CASES):
        tables["replies"] = report.replies_table(replies)
        report.draw_chart(
            replies, f"Real weights at four bits, {args.threads} threads of {args.machine}", DOCS / "speed.svg"
        )
    if passes := group("passes", [*PASS_MODELS, DENSE_SHAPE]):
        tables["passes"] = report.passes_table(passes)
    report.write_tables(tables, DOCS / "performance.md")


if __name__ == "__main__":
    main()
