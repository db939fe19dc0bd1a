"""Checkpoints that mlx-lm wrote, judged by transformers and by MLX's own reading of them."""

import json
import shutil

import mlx.core as mx
import numpy as np
import pytest
import tiny_checkpoints
from imports import Imported, files_of, save_checkpoint
from mlx_lm import convert

FAMILIES = ["llama", "qwen3_moe", "qwen3_5", "qwen3_5_moe", "gemma4", "gemma4_moe", "lfm2", "lfm2_moe", "granite_moe"]


def save_source(family, folder, **changes):
    """mlx-lm needs some keys as the published configs have them, which transformers renames as it saves."""
    expected = save_checkpoint(family, folder, multimodal=family.startswith(("qwen3_5", "gemma4")), **changes)
    config = json.loads((folder / "config.json").read_text())
    text = config.get("text_config", config)
    text |= tiny_checkpoints.FAMILIES[family][1] | changes
    config["vocab_size"] = text["vocab_size"]
    text["block_dim"] = text["hidden_size"]
    if "rope_theta" in text["rope_parameters"]:
        text["rope_theta"] = text["rope_parameters"]["rope_theta"]
    (folder / "config.json").write_text(json.dumps(config))
    return expected


def quantise(source, folder, bits=4, group=64):
    convert(str(source), str(folder), quantize=True, q_bits=bits, q_group_size=group, dtype="bfloat16")
    return folder


def quantised_rows(folder):
    """Every row of every quantised matrix, as MLX reads it."""
    tensors = mx.load(str(folder / "model.safetensors"))
    defaults = json.loads((folder / "config.json").read_text())["quantization"]
    rows = []
    for module in [name.removesuffix(".scales") for name in tensors if name.endswith(".scales")]:
        own = defaults.get(module, defaults)
        scales, biases = (tensors[f"{module}.{part}"].astype(mx.float32) for part in ("scales", "biases"))
        values = mx.dequantize(tensors[f"{module}.weight"], scales, biases, own["group_size"], own["bits"])
        rows += list(np.array(values).reshape(-1, values.shape[-1]))
    return rows


def fingerprints(rows, precision):
    return {(row.astype(precision) + precision(0)).tobytes() for row in rows}  # Adding 0 makes -0 into 0.


def assert_codes_moved_exactly(model, folder, *encodings):
    tensors = model.tensors().values()
    assert {kind for kind, _ in tensors} - {"f16", "f32"} == set(encodings)
    rows = quantised_rows(folder)
    coded = [row for kind, values in tensors if kind in encodings for row in values]
    assert fingerprints(coded, np.float32) <= fingerprints(rows, np.float32)
    # Routers and other small matrices that steer a block are always f16.
    assert fingerprints(rows, np.float16) <= fingerprints([row for _, values in tensors for row in values], np.float16)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_converted_family_matches_transformers_and_its_codes_move_exactly(cli, tmp_path, family):
    expected = save_source(family, tmp_path / "hf")
    convert(str(tmp_path / "hf"), str(tmp_path / "floats"), dtype="float32")
    floats = Imported(cli, tmp_path / "floats", "floats", "--quant", "f16")
    assert floats.divergences(expected).max() < 1e-4

    folder = quantise(tmp_path / "hf", tmp_path / "4bit")
    model = Imported(cli, folder, "4bit")
    assert_codes_moved_exactly(model, folder, "q4g64", *["q8"] * (family == "granite_moe"))  # mlx-lm widens some.
    assert model.worst_error(floats) < 0.15
    assert (
        model.divergences(Imported(cli, folder, "wide", "--quant", "f16").logits()).median() < 0.05
    )  # 8-bit activations.


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_source("llama", folder, hidden_size=128)
    return folder


@pytest.mark.parametrize(
    ("bits", "group", "encoding"),
    [
        (8, 64, "q8"),
        (6, 64, "q8"),
        (4, 128, "q4g64"),
        (4, 32, "q4g32"),
        (3, 64, "q4g64"),
        (2, 32, "q4g32"),
    ],
)
def test_other_widths_and_groups_move_exactly(cli, llama, tmp_path, bits, group, encoding):
    folder = quantise(llama, tmp_path / "mlx", bits, group)
    assert_codes_moved_exactly(Imported(cli, folder, "m"), folder, encoding)


def test_five_bits_keep_their_size(cli, llama, tmp_path):
    folder = quantise(llama, tmp_path / "mlx", 5, 64)
    model = Imported(cli, folder, "m")
    assert {kind for kind, _ in model.tensors().values()} == {"q5", "f32"}
    assert model.worst_error(Imported(cli, folder, "floats", "--quant", "f16")) < 8e-3


def test_a_broken_download_resumes(cli, hub, llama, tmp_path):
    folder = quantise(llama, tmp_path / "mlx")
    hub.publish(files_of(folder))
    size = (folder / "model.safetensors").stat().st_size
    hub.break_at, hub.on_break = size * 9 // 10, lambda: hub.statuses.append(400)
    assert "cannot download" in cli.error("pull", hub.repo, "--name", "m")
    hub.break_at = None
    assert Imported(cli, hub.repo, "m").worst_error(Imported(cli, folder, "local")) == 0


@pytest.mark.parametrize(("part", "once"), [("weight", False), ("scales", False), ("biases", True)])
def test_a_wrong_bit_fails_the_published_hash(cli, hub, llama, tmp_path, part, once):
    """Scales and biases are read twice: for their matrix, and then in the file's order."""
    files = files_of(quantise(llama, tmp_path / "mlx"))
    hub.publish(files)
    data = files["model.safetensors"]
    start = 8 + int.from_bytes(data[:8], "little")
    hub.corrupt_at = start + json.loads(data[8:start])[f"model.layers.0.mlp.up_proj.{part}"]["data_offsets"][0]
    hub.corrupt_once = once
    assert "does not match its published SHA-256" in cli.error("pull", hub.repo)
    assert cli.json("list")["models"] == []


def test_what_cannot_be_imported_is_named(cli, llama, tmp_path):
    convert(str(llama), str(tmp_path / "fp4"), quantize=True, q_mode="nvfp4")
    assert 'mode "nvfp4" is not supported' in cli.error("pull", tmp_path / "fp4")

    folder = quantise(llama, tmp_path / "mlx")
    config = json.loads((folder / "config.json").read_text())
    for message, settings in {
        "do not hold 8-bit codes in groups of 64": {"bits": 8, "group_size": 64},
        "has shape": {"bits": 8, "group_size": 32},
        '"bits" must be': {"bits": 40, "group_size": 64},
        'quant_method "awq" is not supported': {"quant_method": "awq"},
        'config.json has no "quantization"': None,
    }.items():
        changed = shutil.copytree(folder, tmp_path / "changed", dirs_exist_ok=True)
        (changed / "config.json").write_text(
            json.dumps(config | {"quantization": settings, "quantization_config": None})
        )
        assert message in cli.error("pull", changed)

    tensors = mx.load(str(folder / "model.safetensors"))
    del tensors["model.layers.1.mlp.up_proj.biases"]
    mx.save_safetensors(str(changed / "model.safetensors"), tensors)
    shutil.copy(folder / "config.json", changed)
    assert "model.layers.1.mlp.up_proj.biases is missing" in cli.error("pull", changed)
