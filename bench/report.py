"""Turns compare.py's measurements into Markdown tables and a chart."""

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

HEADLINE_TASKS = ("chat", "math", "code")
PEER = "llama.cpp"
PEER_SPECULATING = "llama.cpp, speculating"
OURS = "Coppice"
OURS_PLAIN = "Coppice, no drafts"
OURS_SAMPLED = "Coppice, temperature 0.7"
EARLIER = "Coppice, the earlier build"
MEAN = "mean"

Replies = list[dict[str, Any]]


def rates(replies: Replies, mode: str, per: str = "seconds") -> dict[str, float]:
    """Each task's tokens over its seconds or passes, and the geometric mean of the headline tasks."""
    by_task = {}
    for task in dict.fromkeys(reply["task"] for reply in replies):
        runs = [reply["runs"][mode] for reply in replies if reply["task"] == task and mode in reply["runs"]]
        by_task[task] = sum(run["tokens"] for run in runs) / sum(run[per] for run in runs)
    headline = {task: by_task.pop(task) for task in HEADLINE_TASKS if task in by_task}
    return {**headline, MEAN: geometric_mean(headline.values()), **by_task}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")


def print_replies(replies: Replies) -> None:
    rows = []
    for mode in replies[0]["runs"]:
        shared = [reply for reply in replies if mode in reply["runs"]]
        speeds, ours = rates(shared, mode), rates(shared, OURS)
        rows.append([f"{mode}, tok/s", *(f"{speed:.1f}" for speed in speeds.values())])
        if mode == OURS:
            rows.append(["tokens per pass", *(f"{rate:.2f}" for rate in rates(shared, mode, "passes").values())])
        else:
            rows.append(["Coppice over it, same prompts", *(f"{ours[task] / speeds[task]:.2f}x" for task in speeds)])
    print_table(["", *rates(replies, OURS)], rows)


def print_passes(rounds: list[dict[str, dict[str, float]]]) -> None:
    names = sorted({name for figures in rounds[0].values() for name in figures}, key=lambda name: (len(name), name))
    rows = [
        [engine, *(f"{median(r[engine][name] for r in rounds):.1f}" if name in figures else "" for name in names)]
        for engine, figures in rounds[0].items()
    ]
    print_table(["", *names], rows)


def draw_chart(replies: Replies, title: str, path: Path) -> None:
    bars = {PEER: ("#b8bcc2", rates(replies, PEER))}
    speculating = [rates(replies, mode) for mode in replies[0]["runs"] if mode.startswith(PEER_SPECULATING)]
    if speculating:
        bars[PEER_SPECULATING] = ("#7c828b", max(speculating, key=lambda speeds: speeds[MEAN]))
    bars[OURS_PLAIN] = ("#a5d0a0", rates(replies, OURS_PLAIN))
    bars[OURS] = ("#2e7d32", rates(replies, OURS))

    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    axes = figure.subplots()
    tasks = [*(task for task in HEADLINE_TASKS if task in bars[OURS][1]), MEAN]
    width = 0.84 / len(bars)
    for offset, (label, (colour, speeds)) in enumerate(bars.items()):
        places = [index - 0.42 + (offset + 0.5) * width for index in range(len(tasks))]
        axes.bar_label(axes.bar(places, [speeds[task] for task in tasks], width, color=colour, label=label), fmt="%.0f")
    axes.set_xticks(range(len(tasks)), [*tasks[:-1], "geometric mean"])
    axes.set(ylabel="tokens a second", title=title, ymargin=0.1)
    for side in ("top", "right"):
        axes.spines[side].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(bars), frameon=False)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None} if path.suffix == ".svg" else None)
