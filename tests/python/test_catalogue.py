"""Short names, and what fits a machine."""

import json
import subprocess

from conftest import ROOT, SMOLLM2
from test_gguf import WIDE, convert_family, retype, tools  # noqa: F401
from test_pull import make_checkpoint

ENTRIES = {entry["name"]: entry for entry in json.loads((ROOT / "src" / "store" / "catalogue.json").read_text())}


SHORT = "qwen3:4b"
MAKER, SMALLER = ENTRIES[SHORT]["source"], ENTRIES[SHORT]["smaller_source"]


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
    assert models["gemma4:26b"]["download_source"] in rows["gemma4:26b"]
    assert models["gemma4:26b"]["download_bytes"] <= 16e9 and models["gemma4:26b"]["memory_bytes"] <= 2 << 30
    assert [rows[name].split()[-2] for name in ["smollm2:135m", "qwen3.5:9b"]] == ["yes", "no"]
    assert ["*" in rows[name] for name in ["qwen3.5:9b", "qwen3.5:4b"]] == [True, False]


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


def installed(cli):
    return {model["model"]: (model["source"], model["quant"]) for model in cli.json("list")["models"]}


def test_a_short_name_takes_the_smaller_source_at_q4(cli, hub, tools, tmp_path):  # noqa: F811
    floats, _ = convert_family(tools, "qwen3", tmp_path, num_hidden_layers=1, head_dim=64, **WIDE)
    hub.repo = SMALLER.partition(":")[0]
    hub.publish({"m-Q4_K_M.gguf": retype(tools, floats, tmp_path / "q4.gguf", "Q4_K").read_bytes(), "m-Q8_0.gguf": b""})
    for _ in range(2):
        cli("pull", "qwen3", "--force")
    assert installed(cli) == {SHORT: (SMALLER, "q4")}
    assert catalogue(cli)[SHORT]["installed"] and cli.json("show", "qwen3")["model"] == SHORT
    assert not any(f"{MAKER}/" in request.path for request in hub.requests)

    assert f"did you mean {SHORT}?" in cli.error("rm", "qwen3")
    assert "no model named" in cli.error("rm", MAKER)
    hub.repo = MAKER
    hub.publish(make_checkpoint())
    hub.requests.clear()
    cli("pull", f"{SHORT}:q8")
    cli("pull", MAKER)
    assert installed(cli) == {SHORT: (SMALLER, "q4"), f"{SHORT}:q8": (MAKER, "q8"), MAKER: (MAKER, "q4")}
    assert not any("GGUF" in request.path for request in hub.requests)


def test_the_makers_checkpoint_stands_in_and_then_stays_the_source(cli, hub):
    hub.repo = MAKER
    hub.publish(make_checkpoint())
    assert f"Falling back to the maker's larger checkpoint, {MAKER}" in cli("pull", SHORT, "--force").stderr
    assert installed(cli) == {SHORT: (MAKER, "q4")}  # As release 0.1 installed it.
    hub.requests.clear()
    assert cli.json("run", SHORT, "ab", "--raw", "--max-tokens", 1)["model"] == SHORT
    assert hub.requests == []
    cli("pull", SHORT)
    assert not any("GGUF" in request.path for request in hub.requests)


def test_a_file_that_cannot_be_imported_falls_back_but_a_failing_host_does_not(cli, hub):
    hub.repo = SMALLER.partition(":")[0]
    hub.publish({"m-Q4_K_M.gguf": b"This is no GGUF file, whatever its name says."})
    assert "Falling back" in cli.error("pull", SHORT, "--force")
    hub.statuses = [400]
    assert "Falling back" not in cli.error("pull", SHORT, "--force")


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
