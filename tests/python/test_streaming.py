"""Experts streamed from disk, on a real mixture of experts."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ASK = ("Name three trees that can be coppiced.", "--seed", 3, "--temperature", 0.8, "--max-tokens", 12, "--ctx", 256)


@pytest.fixture(scope="module")
def resident(granite):
    return granite.json("run", "granite", *ASK, "--draft", "off")


@pytest.fixture(scope="module")
def smallest(granite):
    """The smallest budget in MiB, as a refusal gives it."""
    return int(
        re.search(r"smallest that works is --memory (\d+)M", granite.error("run", "granite", *ASK, "--memory", "1M"))[1]
    )


def cached_bytes(path):
    if sys.platform != "linux":
        pytest.skip("only Linux says what its page cache holds")
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output", "RES", path]))


def test_tokens_are_the_same_at_any_budget_in_several_processes_at_once(granite, resident, smallest):
    assert resident["disk_bytes_read"] == 0 and "experts" not in resident
    settings = [("--memory", f"{smallest}M", "--draft", "off"), ("--memory", "1G", "--tree-size", 4)]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda flags: granite.json("run", "granite", *ASK, "--threads", 1, *flags), settings))
    for run in runs:
        assert run["tokens"] == resident["tokens"]
        assert run["disk_bytes_read"] == sum(phase["bytes_read"] for phase in run["experts"].values())
    assert runs[0]["experts"]["decode"]["hit_rate"] < runs[1]["experts"]["decode"]["hit_rate"] < 1


def test_the_refusal_names_the_smallest_budget_and_show_agrees(granite, smallest):
    assert f"--memory {smallest}M" in granite.error("run", "granite", *ASK, "--memory", f"{smallest - 1}M")
    plan = granite.json("show", "granite", "--ctx", 256, "--memory", f"{smallest}M")["memory_plan"]
    parts = ("program", "weights", "drafter", "state", "scratch", "experts")
    assert plan["streams"] and (smallest - 1) << 20 < sum(plan[part] for part in parts) <= smallest << 20
    assert "the rest stream from disk" in granite("show", "granite", "--memory", "1G").stdout


def test_streaming_leaves_nothing_in_the_page_cache(granite):
    path = granite.json("show", "granite")["path"]
    with Path(path).open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = cached_bytes(path)  # All of it, if the file system is in memory.
    assert "of experts in memory" in granite("run", "granite", *ASK, "--max-tokens", 2, "--memory", "1G").stderr
    assert cached_bytes(path) - before < 32 << 20


def test_skipping_says_that_it_is_lossy(granite):
    result = granite("run", "granite", *ASK, "--max-tokens", 3, "--memory", "700M", "--skip-experts", 0.1, "--json")
    assert "lossy" in result.stderr
    assert json.loads(result.stdout)["experts"]["decode"]["skipped"] > 0


def test_routes_can_be_saved_and_replayed(granite, tmp_path):
    prompts, routes = tmp_path / "prompts.jsonl", tmp_path / "routes.json"
    prompts.write_text(
        json.dumps({"messages": [{"role": "system", "content": "."}, {"role": "user", "content": "Hi"}]})
    )
    bench = ("bench", "granite", "--prompts", prompts, "--prompts-only", "--max-tokens", 4, "--draft", "off")
    granite(*bench, "--save-routes", routes)
    saved = json.loads(routes.read_text())
    assert [len(saved), len(saved[0]), len(saved[0][0])] == [3, 24, 8]
    routes.write_text(json.dumps(saved[:1]))
    assert (
        granite.json(*bench, "--routes", routes, "--memory", "2G", "--ctx", 256)["experts"]["decode"]["hit_rate"] > 0.6
    )
    routes.write_text(json.dumps([saved[0][:-1]]))
    assert "token 0 must have 24 layers" in granite.error(*bench, "--routes", routes)
