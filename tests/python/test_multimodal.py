"""Only the text model of a multimodal checkpoint is downloaded."""

import json

import pytest
import safetensors.torch
import torch
from imports import Imported, files_of, save_checkpoint

WEIGHTS = "model.safetensors"


@pytest.mark.parametrize(
    ("family", "extra"), [("qwen3_5_moe", "mtp.fc.weight"), ("gemma4_moe", "model.audio_tower.output_proj.weight")]
)
def test_no_byte_of_a_vision_or_audio_tensor_is_requested(cli, hub, tmp_path, family, extra):
    folder = tmp_path / "checkpoint"
    expected = save_checkpoint(family, folder, multimodal=True)
    tensors = safetensors.torch.load_file(folder / WEIGHTS) | {extra: torch.zeros(64, 64)}
    data = safetensors.torch.save(tensors)
    hub.publish(files_of(folder) | {WEIGHTS: data})
    assert Imported(cli, hub.repo, "m", "--quant", "f16").divergences(expected).max() < 1e-4

    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    unwanted = [name for name in header if "language_model" not in name and not name.startswith("lm_head")]
    assert len(unwanted) > 10
    ranges = [request.range for request in hub.requests if request.method == "GET" and WEIGHTS + "?" in request.path]
    asked = [[int(end) - start for end in text.removeprefix("bytes=").split("-")] for text in ranges]
    for name in unwanted:
        begin, end = header[name]["data_offsets"]
        assert all(last < begin or first >= end for first, last in asked), name


def test_a_stray_tensor_in_the_text_model_is_named(cli, tmp_path):
    save_checkpoint("qwen3_5", tmp_path, multimodal=True)
    stray = "model.language_model.layers.0.linear_attn.out_proj.bias"
    tensors = safetensors.torch.load(files_of(tmp_path)[WEIGHTS]) | {stray: torch.zeros(64)}
    safetensors.torch.save_file(tensors, tmp_path / WEIGHTS)
    assert f"{stray} has no place" in cli.error("pull", tmp_path)
