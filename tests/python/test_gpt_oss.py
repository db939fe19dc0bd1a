"""gpt-oss from each form in which it is published, judged by transformers on a small random checkpoint."""

import json
import re
import shutil

import pytest
import safetensors.torch
import torch
from imports import IDS, VOCAB, Imported, files_of, save_checkpoint
from logits import installed_divergences, logits_of
from mlx_lm import convert
from test_families import assert_matches, edit_json, tools  # noqa: F401
from tiny_checkpoints import tiny_model
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# No side equals another, and an expert's matrix has several tiles and blocks.
SIZES = {"hidden_size": 96, "intermediate_size": 160}


def write_mxfp4(folder, **sizes):
    """Writes a checkpoint as OpenAI does, and returns the model that transformers makes of its blocks."""
    save_checkpoint("gpt_oss", folder, **sizes)
    model = tiny_model("gpt_oss", vocab_size=VOCAB, **sizes).bfloat16().float()
    tensors = {}
    for name, values in model.state_dict().items():
        if name.endswith("proj_bias"):
            values.copy_((4 * torch.randn_like(values)).bfloat16())  # So that many gates and ups are clamped.
        if not name.endswith("_proj"):
            tensors[name] = values.bfloat16()
            continue
        experts, cols, rows = values.shape
        blocks = torch.randint(256, (experts, rows, cols // 32, 16), dtype=torch.uint8)
        lowest = 121 if "gate_up" in name else 116
        scales = torch.randint(lowest, lowest + 3, blocks.shape[:-1], dtype=torch.uint8)
        values.copy_(convert_moe_packed_tensors(blocks, scales))
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    def as_published(config):
        scaling = config.pop("rope_parameters")
        config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling, "experts_per_token": 2}
        return config | {"quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}}

    edit_json(folder / "config.json", as_published)
    model.model.rotary_emb = type(model.model.rotary_emb)(model.config)  # Its frequencies were rounded above.
    return model


@pytest.fixture(scope="module")
def mxfp4(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mxfp4")
    model = write_mxfp4(folder, **SIZES)
    return folder, model, logits_of(model, IDS)


def experts_of(model):
    return {name: (kind, values.tobytes()) for name, (kind, values) in model.tensors().items() if ".experts." in name}


def test_mxfp4_matches_by_every_route_and_keeps_the_same_codes(cli, tools, mxfp4, tmp_path):  # noqa: F811
    folder, _, expected = mxfp4
    gguf = tools.convert_tiny(folder, tmp_path / "new.gguf")
    # The published files are older than this key.
    older = tools.rewrite(gguf, tmp_path / "old.gguf", without=["gpt-oss.rope.scaling.yarn_truncate"])
    convert(str(folder), str(tmp_path / "mlx"))
    for source in [folder, gguf, older, tmp_path / "mlx"]:
        assert_matches(cli, source, expected)
    assert installed_divergences(cli, "m", IDS, expected, "reference").max() < 1e-4
    wide = Imported(cli, folder, "wide", "--quant", "f16")
    own = Imported(cli, folder, "own")
    assert own.worst_error(wide) < 0.01
    assert own.divergences(expected).median() < 0.01
    for source in [gguf, tmp_path / "mlx"]:
        assert experts_of(Imported(cli, source, "other")) == experts_of(own)


def test_bf16_matches_with_its_experts_transposed(cli, mxfp4, tmp_path):
    folder, model, expected = mxfp4
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tensors = {name: values.bfloat16() for name, values in model.state_dict().items()}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    edit_json(tmp_path / "config.json", lambda config: config | {"quantization_config": None})
    assert_matches(cli, tmp_path, expected)


def test_experts_of_several_pieces_download_once_and_stream(cli, hub, tmp_path):
    model = write_mxfp4(tmp_path / "hf", hidden_size=512, intermediate_size=1280, num_hidden_layers=1)
    files = files_of(tmp_path / "hf")
    hub.publish(files)
    assert_matches(cli, hub.repo, logits_of(model, IDS))
    assert hub.weight_bytes_sent() < 1.07 * len(files["model.safetensors"])  # Scales are read twice.

    ask = ("run", "m", "ab ab", "--raw", "--seed", 3, "--max-tokens", 16, "--ignore-eos", "--ctx", 64, "--draft", "off")
    smallest = re.search(r"--memory (\d+M)", cli.error(*ask, "--memory", "1M").partition("smallest")[2])[1]
    streamed = cli.json(*ask, "--memory", smallest)
    assert streamed["disk_bytes_read"] > 0
    assert streamed["tokens"] == cli.json(*ask)["tokens"]


def test_what_cannot_be_imported_is_named(cli, mxfp4, tmp_path):
    shutil.copytree(mxfp4[0], tmp_path, dirs_exist_ok=True)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    scales = "model.layers.1.mlp.experts.down_proj_scales"
    for message, changed in {
        f"{scales} is missing": {name: values for name, values in tensors.items() if name != scales},
        "do not hold MXFP4 blocks": tensors | {scales: tensors[scales][:, 1:].contiguous()},
    }.items():
        safetensors.torch.save_file(changed, tmp_path / "model.safetensors")
        assert message in cli.error("pull", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"swiglu_limit": 10}))
    assert '"swiglu_limit" is supported only as 7' in cli.error("pull", tmp_path)
