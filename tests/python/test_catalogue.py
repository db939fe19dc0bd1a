"""Short names, and what fits a machine."""

import json
import subprocess

import pytest
from conftest import ROOT, SMOLLM2
from loopback_hub import Hub
from test_pull import make_checkpoint

ENTRIES = {entry["name"]: entry for entry in json.loads((ROOT / "src" / "store" / "catalogue.json").read_text())}


@pytest.fixture
def hub(cli):
    hub = Hub()
    cli.env |= {"HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}
    yield hub
    hub.close()


def catalogue(cli, *flags):
    return {model["model"]: model for model in cli.json("catalogue", *flags)["models"]}


def test_it_shows_what_fits(cli):
    models = catalogue(cli, "--memory", "4G")
    assert list(models) == list(ENTRIES)
    assert models["smollm2:135m"]["fits"] and not models["smollm2:135m"]["installed"]
    assert not models["qwen3.5:9b"]["fits"] and models["qwen3.5:9b"]["lacks"] == "memory"
    rows = {line.split()[0]: line for line in cli("catalogue", "--memory", "4G").stdout.splitlines()}
    assert "no: memory" in rows["qwen3.5:9b"]
    assert models["gemma4:26b"].get("lacks") != "memory"  # Its experts stream.
    assert "google/gemma-4-26B-A4B-it" in rows["gemma4:26b"]


def test_a_drafter_is_a_much_smaller_entry():
    pairs = [(entry, ENTRIES[entry["drafter"]]) for entry in ENTRIES.values() if "drafter" in entry]
    assert pairs and all(drafter["resident_mb"] * 5 < target["resident_mb"] for target, drafter in pairs)


def test_an_entry_agrees_with_its_real_config(bin_dir, smollm2_folder):
    sizes = json.loads(subprocess.check_output([bin_dir / "probe_sizes", smollm2_folder / "config.json"]))
    assert sizes.items() <= (ENTRIES["smollm2:135m"] | {"expert_mb": 0}).items()


def test_a_short_name_and_its_repo_are_one_model(cli, hub):
    hub.repo = SMOLLM2
    hub.publish(make_checkpoint())
    cli("pull", "SmolLM2:135M")
    cli("pull", SMOLLM2)
    assert [(model["model"], model["source"]) for model in cli.json("list")["models"]] == [("smollm2:135m", SMOLLM2)]
    assert catalogue(cli)["smollm2:135m"]["installed"]
    cli("pull", "smollm2:135m:q8")
    assert cli.json("show", "smollm2:135m:q8")["quant"] == "q8"
    cli("rm", SMOLLM2)
    assert [model["model"] for model in cli.json("list")["models"]] == ["smollm2:135m:q8"]


def test_an_unknown_size_lists_the_known_ones(cli, hub):
    assert "gemma4:26b, gemma4:31b" in cli.error("run", "gemma4:2b", "Hello")
    assert "coppice catalogue" in cli.error("pull", "nothing:2b")
    assert hub.requests == []


def test_a_model_too_big_for_memory_is_refused_with_the_reason(cli, hub):
    config = {"model_type": "llama", "vocab_size": 256, "hidden_size": 65536, "intermediate_size": 262144}
    config |= {"num_hidden_layers": 100, "num_attention_heads": 512}
    hub.publish({"config.json": json.dumps(config).encode()})
    message = cli.error("pull", hub.repo, "--random-weights")
    assert "TiB of memory, and this machine allows" in message and "--force" in message
    assert cli.json("list") == {"models": [], "drafters": [], "damaged": [], "unfinished": []}
