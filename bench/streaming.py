"""Times decoding at several memory budgets, beside the limit that the disk and a simpler cache would set.

The limit for a token is the longer of its time from RAM, and the time to read the misses of a cache with the same
number of slots, shared equally among the layers, whose use counts decay by 0.97 a token. The disk's speed is the one
given, or the one that the run itself reached while reading, if that is higher. The speed from RAM is taken before and
after each round, and each budget is shown by the round in which its share of the limit was the median.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from cache_policies import Routes, misses_per_token, routes_from_trace
from engines import coppice_json
from matplotlib.figure import Figure
from report import Table, markdown, save_chart

PROMPT = "Explain to a beginner how a compiler turns source code into a running program, step by step."
FIELDFARE_LAYER_SLOTS = 16


def decode(args: argparse.Namespace, *flags: object) -> Any:
    prompts = json.dumps({"messages": [{"role": "user", "content": args.prompt}]})
    settings = ["--prompts", "/dev/stdin", "--prompts-only", "--ignore-eos", "--draft", "off", "--ctx", args.ctx]
    return coppice_json("bench", args.model, *settings, "--max-tokens", args.tokens + 1, *flags, stdin=prompts)


def draw_chart(points: list[tuple[float, float, float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    budgets, speeds, limits = zip(*points, strict=True)
    axes.plot(budgets, limits, "o--", color="#7c828b", label="limit with a per-layer cache")
    axes.plot(budgets, speeds, "o-", color="#2e7d32", label="Coppice")
    axes.set(xlabel="memory, GiB", ylabel="tokens a second", title=title, xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)
    save_chart(figure, path)


@dataclass
class Streamed:
    row: list[str]
    gibibytes: float
    speed: float
    limit: float
    slot_bytes: float


def judge(args: argparse.Namespace, budget: str, run: Any, routes: Routes, top_speed: float) -> Streamed:
    plan, figures = run["memory_plan"], run["experts"]["decode"]
    slot_bytes = plan["experts"] / plan["slots"]
    simple_bytes = misses_per_token(routes, run["expert_slots"], 0.97) * slot_bytes
    disk = max(args.disk * 1e9, figures["bytes_read"] / figures["disk_seconds"])
    speed, limit = run["geomean_tok_s"], min(top_speed, disk / simple_bytes)
    sizes = (figures["misses"] * slot_bytes / args.tokens, simple_bytes, figures["bytes_read"] / args.tokens)
    megabytes = [f"{size / 1e6:.0f}" for size in sizes]
    speeds = [f"{disk / 1e9:.2f}", f"{speed:.2f}", f"{limit:.2f}", f"{speed / limit:.0%}"]
    row = [budget, str(run["expert_slots"]), f"{figures['hit_rate']:.0%}", *megabytes, *speeds]
    return Streamed(row, plan["budget"] / 2**30, speed, limit, slot_bytes)


def measure_with(args: argparse.Namespace, route_file: Path) -> Table:
    replay: list[object] = []
    if args.trace:
        route_file.write_text(json.dumps(routes_from_trace(args.trace.read_text().splitlines(), args.active)))
        replay = ["--routes", route_file]
    resident = decode(args, *(replay or ["--save-routes", route_file]))
    if "experts" in resident:
        raise SystemExit("the model must fit in this machine's free memory")
    routes: Routes = json.loads(route_file.read_text())[: args.tokens]
    top_speeds = [resident["geomean_tok_s"]]
    rounds: dict[str, list[Streamed]] = {budget: [] for budget in args.memory}
    for _ in range(args.rounds):
        runs = {budget: decode(args, *replay, "--memory", budget) for budget in args.memory}
        top_speeds.append(decode(args, *replay)["geomean_tok_s"])
        for budget, run in runs.items():
            rounds[budget].append(judge(args, budget, run, routes, mean(top_speeds[-2:])))
            print(rounds[budget][-1].row, run["experts"]["decode"], flush=True)
    middles = [sorted(runs, key=lambda run: run.speed / run.limit)[(len(runs) - 1) // 2] for runs in rounds.values()]
    rows = [run.row for run in middles]
    points = [(run.gibibytes, run.speed, run.limit) for run in middles]
    top_speed, slot_bytes = median(top_speeds), middles[0].slot_bytes
    rows.append(["all", "", "", "", "", "", "", f"{top_speed:.2f}", "", ""])
    headings = [
        "Memory",
        "Slots",
        "Hits",
        "MB missed",
        "Per-layer cache's",
        "MB read",
        "GB/s",
        "tok/s",
        "Limit",
        "Share",
    ]
    fieldfare = misses_per_token(routes, FIELDFARE_LAYER_SLOTS * len(routes[0]), 1) * slot_bytes
    print(f"\nTurboFieldfare's policy, {FIELDFARE_LAYER_SLOTS} slots a layer: {fieldfare / 1e6:.0f} MB a token")
    if args.chart:
        all_in = sum(resident["memory_plan"][part] for part in ("program", "weights", "state", "scratch", "experts"))
        draw_chart([*points, (all_in / 2**30, top_speed, top_speed)], args.title, args.chart)
    return [headings, *rows]


def measure(args: argparse.Namespace) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        return measure_with(args, Path(folder) / "routes.json")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("memory", nargs="+", help="budgets at which it streams, such as 2G")
    parser.add_argument("--disk", type=float, required=True, help="the disk's uncached speed in GB/s")
    parser.add_argument("--trace", type=Path, help="replay this BigMoeOnEdge trace instead of the model's own routes")
    parser.add_argument("--active", type=int, default=8, help="experts a token, to fill the trace up to")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ctx", type=int, default=4096)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--title", default="")
    return parser


if __name__ == "__main__":
    print(markdown(measure(parser().parse_args())))
