"""Runs Coppice and its peers in turn on one GPU, and prints the medians.

docs/gpu.md has the method. The GPU's limits are measured only on CUDA.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from cache_policies import routes_from_trace
from engines import BIN, coppice_json, llama_speeds, output_of
from report import print_table

PROMPT_TOKENS = 1357
REPLY_TOKENS = 128
REPEATS = 7
TREE_SIZES = ("4", "8", "16", "32")
PLAIN, PREFILL = "plain decoding, tok/s", f"prefill of {PROMPT_TOKENS}, tok/s"
Figures = dict[str, float]


def bench(model: str, *flags: object, prompts: tuple[str, ...] = (), device: str = "cuda") -> Any:
    lines = "\n".join(json.dumps({"messages": [{"role": "user", "content": prompt}]}) for prompt in prompts)
    replies = ("--prompts", "/dev/stdin", "--ignore-eos", "--max-tokens", REPLY_TOKENS + 1) if prompts else ()
    settings = ("--device", device, "--ctx", 4096, "--repeats", REPEATS)
    return coppice_json("bench", model, *settings, *replies, *flags, stdin=lines)


def time_coppice(model: str, device: str) -> Figures:
    """Passes follow half a reply's tokens, which is as much context as a reply has on average."""
    short = bench(model, "--draft", "off", "--prompt-tokens", REPLY_TOKENS // 2, prompts=("Hi",) * 3, device=device)
    long = bench(model, "--draft", "off", "--prompt-tokens", PROMPT_TOKENS, device=device)
    speed = median(reply["tok_s"] for reply in short["prompts"])
    figures = {PLAIN: speed, PREFILL: long["prefill_tok_s"]}
    if device == "cuda":
        memory_rate = limits()["memory"]
        figures["memory, GB/s"] = memory_rate / 1e9
        figures["share of the memory's limit"] = speed * short["token_bytes"] / memory_rate
    for report in (short, long):
        passes, after = report["pass_ms"], f"after {report['prompt_tokens']}"
        figures[f"pass of 1 {after}, ms"] = passes["1"]
        figures |= {f"pass of {nodes} {after}, in those": passes[nodes] / passes["1"] for nodes in TREE_SIZES}
    return figures


def time_drafter(model: str, drafter: str, rounds: int, plain_speed: float) -> Figures:
    rule = ("--tree-size", 16, "--tree-width", 4, "--tree-rounds", rounds)
    task = bench(model, "--draft", drafter, *rule, "--prompts-only", prompts=("Hi",) * 2)["tasks"]["all"]
    step = task["decode_seconds"] / task["target_passes"]
    return {f"step of {rounds} rounds, ms": 1000 * step, f"step of {rounds} rounds, in tokens": step * plain_speed}


def limits() -> Figures:
    rates: Figures = json.loads(output_of(BIN / "gpu_limits"))
    return rates


def time_streaming(model: str, trace: Path, memory: str) -> Figures:
    """The long prompt brings the experts into the host's memory. The link drifts, so it is timed on both sides."""
    prompt = " ".join(f"{number * 7919:x}" for number in range(480))
    with tempfile.NamedTemporaryFile("w") as routes:
        json.dump(routes_from_trace(trace.read_text().splitlines(), 8), routes)
        routes.flush()
        flags = ("--draft", "off", "--gpu-memory", memory, "--routes", routes.name, "--prompts-only")
        before = limits()["link"]
        run = bench(model, *flags, prompts=(prompt,))
        link_rate = (before + limits()["link"]) / 2
    plan, experts, speed = run["memory_plan"], run["experts"]["decode"], run["geomean_tok_s"]
    missed = experts["misses"] * plan["experts"] / plan["slots"] / REPLY_TOKENS
    return {
        "link, GB/s": link_rate / 1e9,
        "streaming, tok/s": speed,
        "slots": run["expert_slots"],
        "hit rate": experts["hit_rate"],
        "MB missed a token": missed / 1e6,
        "share of misses that ran on the CPU": experts["on_host"] / experts["misses"],
    }


def time_round(args: argparse.Namespace) -> Figures:
    figures = time_coppice(args.model, args.device)
    for name, program in args.peer:
        flags = ("-m", args.gguf, "-ngl", 99, "-ub", 2048, "-p", PROMPT_TOKENS, "-n", REPLY_TOKENS)
        speeds = llama_speeds(Path(program), flags, 5)
        for label, speed in ((PLAIN, speeds[0]), (PREFILL, speeds[PROMPT_TOKENS])):
            figures |= {f"{name}: {label}": speed, f"over {name}: {label.split(',')[0]}": figures[label] / speed}
    for rounds in (8, 15) if args.drafter else ():
        figures |= time_drafter(args.model, args.drafter, rounds, figures[PLAIN])
    if args.trace:
        figures |= time_streaming(args.model, args.trace, args.gpu_memory)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device", choices=["cuda", "vulkan"], default="cuda")
    parser.add_argument("--gguf", type=Path, help="the same model for the peers")
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "LLAMA_BENCH"))
    parser.add_argument("--drafter", help="DFlash with Weaver, whose steps of 16 nodes to time")
    parser.add_argument("--trace", type=Path, help="stream experts, replaying this BigMoeOnEdge trace")
    parser.add_argument("--gpu-memory", default="4G", help="the budget for that")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.peer and not args.gguf:
        parser.error("--peer needs --gguf")

    if args.device != "cuda" and (args.drafter or args.trace):
        parser.error("--drafter and --trace need CUDA")

    rounds = []
    for _ in range(args.rounds):
        rounds.append(time_round(args))
        print(json.dumps({name: round(value, 3) for name, value in rounds[-1].items()}), flush=True)
    rows = [
        [name, *(f"{pick(figures[name] for figures in rounds):.5g}" for pick in (median, min, max))]
        for name in rounds[0]
    ]
    print_table(["", "Median", "Least", "Most"], rows)


if __name__ == "__main__":
    main()
