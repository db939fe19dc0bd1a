"""Turns measurements into Markdown tables and a chart."""

import re
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

TASKS = ("chat", "math", "code")
MEAN = "mean"
PEER = "llama.cpp"
PEER_SPECULATING = "llama.cpp, speculating"
OURS = "Coppice"
OURS_PLAIN = "Coppice, no drafts"
EARLIER = "Coppice, the earlier build"

Replies = list[dict[str, Any]]
Rounds = list[dict[str, dict[str, float]]]
Table = list[list[str]]  # Its header, then its rows.


def markdown(table: Table) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [table[0], ["---"] * len(table[0]), *table[1:]])


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print("", markdown([header, *rows]), sep="\n", end="")


def write_tables(tables: dict[str, Table], page: Path) -> None:
    """Each replaces the one that follows the page's comment with its name."""
    text = page.read_text()
    for name, table in tables.items():
        place = re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)*)", text)
        if place is None:
            raise SystemExit(f"{page} has no place for the table {name}")
        text = text[: place.start(1)] + markdown(table) + text[place.end(1) :]
    page.write_text(text)


def rates(replies: Replies, mode: str, per: str = "seconds") -> dict[str, float]:
    """Each task's tokens over its seconds or passes, and their geometric mean."""
    by_task = {}
    for task in TASKS:
        runs = [reply["runs"][mode] for reply in replies if reply["task"] == task]
        by_task[task] = sum(run["tokens"] for run in runs) / sum(run[per] for run in runs)
    return {**by_task, MEAN: geometric_mean(by_task.values())}


def replies_table(cases: dict[str, Replies]) -> Table:
    table = [["", "", *TASKS, MEAN, "Coppice over it"]]
    for name, replies in cases.items():
        ours = rates(replies, OURS)
        table.append([f"**{name}**, {len(replies)} prompts", OURS, *(f"{speed:.1f}" for speed in ours.values()), ""])
        table.append(
            ["", "Its tokens a pass", *(f"{rate:.2f}" for rate in rates(replies, OURS, "passes").values()), ""]
        )
        for mode in (PEER, PEER_SPECULATING, OURS_PLAIN, EARLIER):
            if mode in replies[0]["runs"]:
                speeds = rates(replies, mode)
                ratio = f"{ours[MEAN] / speeds[MEAN]:.2f}x"
                if mode == PEER:
                    ratio = f"**{ratio}**; on chat {ours['chat'] / speeds['chat']:.2f}x"
                if mode == EARLIER:
                    ratio += "; by task " + ", ".join(f"{ours[task] / speeds[task]:.2f}x" for task in TASKS)
                table.append(["", mode, *(f"{speed:.1f}" for speed in speeds.values()), ratio])
    return table


def passes_table(models: dict[str, Rounds]) -> Table:
    columns = {f"pass of {rows}, ms": str(rows) for rows in (1, 4, 8, 16)}
    columns |= {"plain tok/s": "Plain", "limit, %": "Limit, %", "prefill tok/s": "Prefill of 256"}
    table = [["", "", *columns.values()]]
    for model, rounds in models.items():
        for index, engine in enumerate(sorted(rounds[0])):
            cells = [
                f"{median(figures[engine][name] for figures in rounds):.3g}" if name in rounds[0][engine] else ""
                for name in columns
            ]
            table.append([model if index == 0 else "", engine, *cells])
    return table


def save_chart(figure: Figure, path: Path) -> None:
    for side in ("top", "right"):
        figure.axes[0].spines[side].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None} if path.suffix == ".svg" else None)


def draw_chart(cases: dict[str, Replies], title: str, path: Path) -> None:
    """Each model's speed on each task, as a multiple of llama.cpp's."""
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    axes = figure.subplots()
    width = 0.84 / len(TASKS)
    for offset, (task, colour) in enumerate(zip(TASKS, ("#a5d0a0", "#5fa463", "#2e7d32"), strict=True)):
        ratios = [rates(replies, OURS)[task] / rates(replies, PEER)[task] for replies in cases.values()]
        places = [index - 0.42 + (offset + 0.5) * width for index in range(len(cases))]
        axes.bar_label(axes.bar(places, ratios, width, color=colour, label=task), fmt="%.1fx")
    axes.axhline(1, color="#4a4f57", linestyle="--", linewidth=1, label=PEER)
    axes.set_xticks(range(len(cases)), [name.replace(", ", ",\n") for name in cases])
    axes.set(ylabel="decoding speed over llama.cpp's", title=title, ymargin=0.1)
    figure.legend(loc="outside lower center", ncols=len(TASKS) + 1, frameon=False)
    save_chart(figure, path)
