"""`pull --calibrate`, on the first layers of SmolLM2-135M-Instruct and on a tiny model."""

import json
import shutil
import signal
import subprocess

import pytest
import safetensors.torch
from conftest import ROOT
from test_thinking import TURNS, write_reciter

BUILT_IN = ROOT / "src" / "calibration" / "sample_text.txt"
UNSEEN = (
    "A coppice is a wood whose trees are cut back to the stump every few years, so that they send up many straight "
    "shoots. Hazel is cut after seven years for hurdles and thatching spars, chestnut after fifteen for fencing, and "
    "oak after thirty for bark and charcoal. Because only one part of the wood is felled each winter, there is always "
    "a patch of open ground, where violets and primroses flower until the shade closes over them again. The practice "
    "faded when coal became cheap, and many butterflies that depended on it are now rare.\n\n"
    "def next_cut(tree, last_year):\n    cycles = {'hazel': 7, 'chestnut': 15, 'oak': 30}\n    if tree not in cycles:\n"
    "        raise ValueError(f'unknown tree: {tree}')\n    return last_year + cycles[tree]\n"
)


@pytest.fixture
def short_text(tmp_path):
    path = tmp_path / "short.txt"
    path.write_text(BUILT_IN.read_text()[:4000])
    return path


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny").mkdir()
    write_reciter(tmp_path / "tiny", TURNS, {})
    return tmp_path / "tiny"


@pytest.fixture
def trained(smollm2_folder, tmp_path):
    """Six layers of thirty have real weights and activations, and take a fifth of the time."""
    folder = tmp_path / "trained"
    folder.mkdir()
    shutil.copy(smollm2_folder / "tokenizer.json", folder)
    config = json.loads((smollm2_folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 6}))
    tensors = safetensors.torch.load_file(smollm2_folder / "model.safetensors")
    kept = {name: x for name, x in tensors.items() if ".layers." not in name or int(name.split(".")[2]) < 6}
    safetensors.torch.save_file(kept, folder / "model.safetensors")
    return folder


def installed(cli):
    listing = cli.json("list")
    assert listing["unfinished"] == listing["damaged"] == []
    return [model["model"] for model in listing["models"]]


def test_it_beats_plain_rounding_on_unseen_text_at_the_same_size(cli, trained, short_text, tmp_path):
    cli("pull", trained, "--name", "wide", "--quant", "q8")
    cli("pull", trained, "--name", "plain")
    pulled = cli("pull", trained, "--name", "careful", "--calibration-text", short_text)
    assert "Calibrating careful" in pulled.stderr and "(q4, calibrated)" in pulled.stdout
    cli("verify", "careful")

    (tmp_path / "unseen.txt").write_text(UNSEEN)
    judge = ["--text", tmp_path / "unseen.txt", "--against", "wide"]
    assert cli.json("eval", "careful", *judge)["kl"] < 0.85 * cli.json("eval", "plain", *judge)["kl"]
    assert abs(cli.json("show", "careful")["bytes"] - cli.json("show", "plain")["bytes"]) < 4096


def test_the_built_in_text_makes_a_model_beside_the_plain_one(cli, tiny):
    cli("pull", tiny)
    cli("pull", tiny, "--calibrate")
    assert installed(cli) == ["tiny", "tiny-calibrated"]
    assert cli.json("show", "tiny-calibrated")["calibration_tokens"] > 5000
    assert "calibration_tokens" not in cli.json("show", "tiny")


def test_a_calibrated_model_outlives_a_change_to_its_folder(cli, tiny, short_text, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    cli("pull", "./tiny", "--calibration-text", short_text, "--name", "tiny")
    before = cli.json("show", "tiny")["calibration_tokens"]
    (tiny / "notes.json").write_text("{}")
    assert cli.json("run", "tiny", "Hello", "--max-tokens", 1)["model"] == "tiny"
    beside = cli.json("run", "./tiny", "Hello", "--max-tokens", 1)["model"]
    cli("pull", "./tiny")
    assert installed(cli) == ["tiny", beside]
    assert cli.json("show", "tiny")["calibration_tokens"] == before


def test_an_interrupted_run_keeps_only_its_wide_copy(cli, tiny, short_text):
    command = cli.command("pull", tiny, "--calibrate")
    with subprocess.Popen(command, env=cli.env, stderr=subprocess.PIPE, text=True) as pull:
        assert any(line.startswith("Calibrating") for line in pull.stderr)
        pull.send_signal(signal.SIGINT)
        assert pull.wait(60) == 130
    assert installed(cli) == ["tiny-calibrated.calibrating"]
    cli("pull", tiny, "--calibration-text", short_text)
    assert installed(cli) == ["tiny-calibrated"]


def test_bad_requests_are_refused_before_any_work(cli, tiny, tmp_path):
    (tmp_path / "word.txt").write_text("word")
    assert "needs at least 512" in cli.error("pull", tiny, "--calibration-text", tmp_path / "word.txt")
    assert "missing.txt" in cli.error("pull", tiny, "--calibration-text", tmp_path / "missing.txt")
    assert "makes a q4 model" in cli.error("pull", tiny, "--calibrate", "--quant", "q8")
    assert "trained weights" in cli.error("pull", tiny, "--calibrate", "--random-weights")
    assert installed(cli) == []
