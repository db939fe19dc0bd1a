"""MTP heads, DFlash and Weaver: their importers, their logits beside PyTorch's, and their choice."""

import collections
import json
import os
import random

import pytest
import safetensors.torch
import torch
from imports import VOCAB, files_of, save_checkpoint
from tiny_drafters import (
    FirstWeaver,
    add_mtp_head,
    assert_drafts_match,
    engine_drafts,
    saved,
    tiny_dflash,
    tiny_mtp,
    tiny_woven,
)

from training.blocks import LayerShape

REPLY = (
    "abab",
    "--raw",
    "--max-tokens",
    40,
    "--seed",
    1,
    "--temperature",
    2,
    "--presence-penalty",
    0.5,
    "--ignore-eos",
)


def install(cli, source, name, *options):
    return cli("pull", source, "--quant", "f16", "--name", name, *options)


@pytest.fixture(scope="module")
def llama_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_checkpoint("llama", folder)
    return folder


@pytest.fixture
def with_llama(cli, llama_folder):
    install(cli, llama_folder, "m")
    return cli


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("family", "make"),
    [
        ("granite", tiny_mtp),
        ("granite", lambda: tiny_woven(2)),
        ("gemma4", lambda: tiny_woven(3)),
        ("llama", lambda: tiny_woven(2, FirstWeaver)),
        ("qwen3_5", lambda: tiny_dflash(4, layer_types=("sliding_attention", "full_attention"), sliding_window=9)),
    ],
)
def test_logits_match_pytorch(cli, tmp_path, family, make):
    save_checkpoint(family, tmp_path / "target")
    drafter = make()
    install(cli, tmp_path / "target", "m")
    install(cli, saved(drafter, tmp_path / "drafter"), "d")
    assert_drafts_match(cli, "m", "d", tmp_path / "target", drafter)
    assert cli("run", "m", *REPLY, "--draft", "d").stdout == cli("run", "m", *REPLY, "--draft", "off").stdout


def test_the_first_revision_of_the_dflash_config_with_its_usual_taps(cli, tmp_path):
    save_checkpoint("llama", tmp_path / "target", num_hidden_layers=7)
    drafter = tiny_dflash(7, target_layer_ids=(1, 2, 4), layer_types=("full_attention",) * 3)

    def make_old(config):
        config |= {"block_size": 6, "rope_theta": config.pop("rope_parameters")["rope_theta"], "rope_scaling": None}
        config["dflash_config"] = {"mask_token_id": 11}

    edit_config(saved(drafter, tmp_path / "drafter"), make_old)
    install(cli, tmp_path / "target", "m")
    install(cli, tmp_path / "drafter", "d")
    assert_drafts_match(cli, "m", "d", tmp_path / "target", drafter)


def test_a_models_own_head_comes_with_it_and_drafts_by_default(cli, tmp_path):
    save_checkpoint("qwen3_5", tmp_path, mtp_num_hidden_layers=1)
    head = tiny_mtp()
    add_mtp_head(tmp_path, head.state_dict())
    install(cli, tmp_path, "m")
    assert_drafts_match(cli, "m", "m", tmp_path, head)
    cli("pull", tmp_path, "--random-weights", "--name", "random")
    cli("pull", tmp_path, "--calibrate", "--name", "calibrated")
    for name in ("m", "random", "calibrated"):
        drafted, plain = cli("run", name, *REPLY), cli("run", name, *REPLY, "--draft", "off")
        assert "drafts from its MTP head" in drafted.stderr and "MTP" not in plain.stderr
        assert drafted.stdout == plain.stdout

    least = cli.json("show", "m", "--draft", "lookup", "--ctx", 100)["memory_plan"]
    tight = sum(least[part] for part in ("program", "weights", "state", "scratch"))
    cramped = cli("run", "m", *REPLY, "--ctx", 100, "--memory", f"{-(-tight >> 10)}K")
    assert "warning: going on without the MTP head" in cramped.stderr


def test_a_head_with_experts_is_imported_and_a_faulty_one_is_left_out(cli, tmp_path):
    save_checkpoint("qwen3_5_moe", tmp_path, mtp_num_hidden_layers=1)
    assert "MTP" not in install(cli, tmp_path, "none").stderr
    trunk = safetensors.torch.load_file(tmp_path / "model.safetensors")
    head = {name: values for name, values in tiny_mtp().state_dict().items() if "layers" not in name}
    head |= {
        "layers.0." + name.partition(".layers.3.")[2]: trunk[name].clone() for name in trunk if ".layers.3." in name
    }
    add_mtp_head(tmp_path, head)
    install(cli, tmp_path, "m")
    assert cli("run", "m", *REPLY, "--draft", "mtp").stdout == cli("run", "none", *REPLY).stdout
    add_mtp_head(tmp_path, {"fc.weight": torch.zeros(3, 3)})
    assert "its MTP head was left out" in install(cli, tmp_path, "faulty").stderr
    assert "has no MTP head" in cli.error("run", "faulty", *REPLY, "--draft", "mtp")


def test_a_drafter_is_pulled_from_a_hub_and_serves_its_target_by_default(with_llama, hub, tmp_path):
    cli = with_llama
    hub.publish(files_of(saved(tiny_woven(2), tmp_path / "drafter")))
    cli("pull", hub.repo, "--target", "m", "--name", "d")
    listing = cli.json("list")
    assert [[entry["model"] for entry in listing[part]] for part in ("models", "drafters")] == [["m"], ["d"]]
    assert cli.json("show", "d")["drafter"] == "DFlash and Weaver"
    assert "drafts from d (q4)" in cli("run", "m", *REPLY).stderr
    assert "is a drafter" in cli.error("run", "d", "hello")
    cli("rm", "d")
    assert "drafts from" not in cli("run", "m", *REPLY).stderr


def test_the_published_weaver_is_pulled_with_the_dflash_that_it_was_trained_on(with_llama, hub, tmp_path):
    cli, folder = with_llama, saved(tiny_woven(2, FirstWeaver), tmp_path / "drafter")
    (folder / "weaver").mkdir()
    (folder / "weaver.pth").rename(folder / "weaver/qwen36_27b_weaver.pth")
    files = files_of(folder)
    hub.repo = "(?:trymirai/weaver|z-lab/Qwen3.6-27B-DFlash)"  # Their commits tell them apart.
    hub.publish({name: files.pop(name) for name in ["weaver/qwen36_27b_weaver.pth"]})
    hub.publish(files, ref="old", commit="0919688658996800f86b895034249700e9481106")
    cli("pull", "trymirai/weaver", "--name", "hub")
    cli("pull", folder, "--name", "folder")
    assert cli.json("show", "hub")["drafter"] == "DFlash and Weaver"
    for one, other in zip(engine_drafts(cli, "m", "hub"), engine_drafts(cli, "m", "folder"), strict=True):
        assert torch.equal(one[-1], other[-1]) and one[-1].isfinite().all()
    assert "has a Weaver without its DFlash" in cli.error("pull", folder / "weaver")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tiny_mtp(shape=LayerShape(128, 64, 2, 2, 32, 1e-6)), "width of 128, not 64"),
        (lambda: tiny_mtp(vocab=VOCAB + 1), f"vocabulary of {VOCAB + 1}, not {VOCAB}"),
        (lambda: tiny_dflash(5), "layer count of 5, not 2"),
        (lambda: tiny_dflash(2, target_model="some/other"), "made for some/other"),
    ],
)
def test_a_drafter_for_another_model_is_refused_by_name(with_llama, llama_folder, tmp_path, make, message):
    folder = saved(make(), tmp_path / "drafter")
    error = with_llama.error("run", "m", *REPLY, "--draft", folder)
    assert f"{folder} cannot draft for {llama_folder}" in error and message in error
    pairing = with_llama("pull", folder, "--target", "m", check=False)
    assert pairing.returncode == 0 if "other" in message else message in pairing.stderr


class Intruder:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_a_weaver_checkpoint_is_read_however_it_was_saved_and_runs_no_code(with_llama, tmp_path):
    cli, folder = with_llama, saved(tiny_woven(2), tmp_path / "drafter")
    install(cli, folder, "plain")
    checkpoint = torch.load(folder / "weaver.pth")
    flat = torch.cat([values.flatten() for values in checkpoint["state_dict"].values()]).bfloat16()
    views = flat.split([values.numel() for values in checkpoint["state_dict"].values()])
    state = collections.OrderedDict(
        (name, torch.nn.Parameter(view.view(values.shape)))
        for (name, values), view in zip(checkpoint["state_dict"].items(), views, strict=True)
    )
    state._metadata = {"": {"version": 1}}
    checkpoint |= {"state_dict": state, "step": 2**40, "hook": Intruder(tmp_path / "ran")}
    torch.save(checkpoint, folder / "weaver.pth", pickle_protocol=4)
    install(cli, folder, "other")
    assert not (tmp_path / "ran").exists()
    for one, other in zip(engine_drafts(cli, "m", "plain"), engine_drafts(cli, "m", "other"), strict=True):
        assert torch.equal(one[-1], other[-1])


def test_a_bad_weaver_checkpoint_is_refused_with_the_cause(cli, tmp_path):
    folder = saved(tiny_woven(2), tmp_path / "drafter")
    path = folder / "weaver.pth"
    good, data = torch.load(path), path.read_bytes()
    state, config = good["state_dict"], good["config"]
    for change, message in [
        ({"config": {key: value for key, value in config.items() if key != "rope_base"}}, "fc1.weight is missing"),
        ({"config": config | {"score_head": 2}}, '"score_head" is 2'),
        ({"config": config | {"d_model": 32}}, "DFlash's width is 64"),
        ({"state_dict": state | {"token_in.weight": state["token_in.weight"].T.contiguous().T}}, "not contiguous"),
        ({"state_dict": state | {"out_norm.bias": torch.zeros(3)}}, "do not fit"),
        ({"state_dict": state | {"extra": torch.zeros(3)}}, "extra has no place"),
        ({"state_dict": state | {"out_norm.bias": Intruder(tmp_path / "ran")}}, "is not a tensor"),
        ({"state_dict": None}, 'needs a dictionary "state_dict"'),
    ]:
        torch.save(good | change, path)
        assert message in cli.error("pull", folder)
    path.write_bytes(data[:-30])
    assert "cut short" in cli.error("pull", folder)
    chance = random.Random(1)
    for _ in range(40):  # The pickle comes first, and the directory last.
        spoiled = bytearray(data)
        spoiled[chance.randrange(-3000, 3000)] ^= 1 << chance.randrange(8)
        path.write_bytes(spoiled)
        result = cli("pull", folder, check=False)
        assert result.returncode == 0 or (0 < result.returncode < 128 and "weaver.pth" in result.stderr), result.stderr


def test_an_unknown_kind_of_dflash_is_refused_by_name(cli, tmp_path):
    folder = saved(tiny_dflash(2), tmp_path / "drafter")
    edit_config(folder, lambda config: config.update(architectures=["DFlash2DraftModel"]))
    assert "DFlash2DraftModel" in cli.error("pull", folder)


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_a_model_of_another_vocabulary_foresees_a_real_ones_tokens(granite, smollm2_folder, temperature):
    granite("pull", smollm2_folder, "--name", "stranger")
    ask = ["run", "granite", "Why is the sky blue?", "--temperature", temperature, "--seed", 2, "--max-tokens", 40]
    drafted = granite.json(*ask, "--draft", "stranger", "--tree-size", 8)
    cheaply = granite.json(*ask, "--draft", "lookup", "--tree-size", 4)
    assert drafted["tokens"] == cheaply["tokens"]
    assert drafted["target_passes"] < 0.6 * cheaply["target_passes"]
