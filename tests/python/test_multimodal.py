"""Only the text model of a multimodal checkpoint is imported."""

import json

import pytest
import safetensors.torch
import torch
from imports import Imported, files_of, save_checkpoint

WEIGHTS = "model.safetensors"


@pytest.mark.parametrize(
    ("family", "extra"), [("qwen3_5_moe", "mtp.fc.weight"), ("gemma4_moe", "model.audio_tower.output_proj.weight")]
)
def test_a_shard_of_vision_or_audio_is_skipped_and_a_mixed_one_is_hashed(cli, hub, tmp_path, family, extra):
    folder = tmp_path / "checkpoint"
    expected = save_checkpoint(family, folder, multimodal=True)
    tensors = safetensors.torch.load_file(folder / WEIGHTS) | {extra: torch.zeros(64, 64)}
    (folder / WEIGHTS).unlink()
    unwanted = [name for name in tensors if "language_model" not in name and not name.startswith("lm_head")]
    assert len(unwanted) > 10
    places = {name: "tower.safetensors" if name in unwanted[::2] else "mixed.safetensors" for name in tensors}
    shards = {
        shard: safetensors.torch.save({name: tensors[name] for name in tensors if places[name] == shard})
        for shard in set(places.values())
    }
    index = {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}
    hub.publish(files_of(folder) | shards | index)
    assert Imported(cli, hub.repo, "m", "--quant", "f16").divergences(expected).max() < 1e-4
    header_bytes = 8 + int.from_bytes(shards["tower.safetensors"][:8], "little")
    assert sum(request.sent for request in hub.requests if "tower" in request.path) == header_bytes

    hub.corrupt_at = len(shards["mixed.safetensors"]) // 8 * 4
    assert "mixed.safetensors does not match its published SHA-256" in cli.error("pull", hub.repo)


def test_a_stray_tensor_in_the_text_model_is_named(cli, tmp_path):
    save_checkpoint("qwen3_5", tmp_path, multimodal=True)
    stray = "model.language_model.layers.0.linear_attn.out_proj.bias"
    tensors = safetensors.torch.load(files_of(tmp_path)[WEIGHTS]) | {stray: torch.zeros(64)}
    safetensors.torch.save_file(tensors, tmp_path / WEIGHTS)
    assert f"{stray} has no place" in cli.error("pull", tmp_path)
