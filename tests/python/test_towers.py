"""Models that see, beside transformers, and how their towers are fetched."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from imports import files_of
from PIL import Image, ImageDraw
from test_gguf import tools  # noqa: F401
from tiny_towers import SEEING, TinySeer, asking, picture
from transformers import AutoModelForImageTextToText, AutoProcessor

ODD = [picture(97, 61), "ab", picture(13, 45, 1), picture(250, 170, 2), "Well?"]


@pytest.fixture(scope="module", params=SEEING)
def seer(request, tmp_path_factory):
    return TinySeer(request.param, tmp_path_factory.mktemp(request.param))


def test_a_family_matches_transformers(cli, seer, tmp_path):
    cli("pull", seer.folder, "--quant", "f16", "--name", "m")
    assert seer.divergences(cli, "m", *ODD).max() < 1e-4
    (tmp_path / "messages.json").write_text(json.dumps(asking(*ODD)))
    flags = ["run", "m", "--messages-file", tmp_path / "messages.json", "--temperature", 0, "--ignore-eos"]
    flags += ["--presence-penalty", 0]
    plain = cli.json(*flags, "--max-tokens", 12, "--draft", "off")
    assert plain["tokens"] == seer.logits(ODD, plain["tokens"])[0][-13:-1].argmax(-1).tolist()
    drafted = cli.json(*flags, "--max-tokens", 12, "--draft", "m", "--tree-size", 6)
    assert drafted["tokens"] == plain["tokens"] and drafted["drafted_tokens"] > 0


def test_an_mmproj_file_matches_transformers(cli, seer, tools, tmp_path):  # noqa: F811
    tools.convert_tiny(seer.folder, tmp_path / "mmproj-tiny-f32.gguf", "--mmproj")
    model = tools.convert_tiny(seer.folder, tmp_path / "tiny.gguf", *(["--no-mtp"] if seer.is_qwen else []))
    (tmp_path / "mmproj-other-f16.gguf").write_bytes(b"")
    cli("pull", model, "--quant", "f16", "--name", "m")
    # The file does not state the processor's limits, so the usual ones hold.
    if not seer.is_qwen:
        seer.processor.max_soft_tokens = 280
    else:
        seer.processor.size = {"shortest_edge": 1 << 16, "longest_edge": 1 << 24}
    assert seer.divergences(cli, "m", picture(160, 130), "Well?").max() < 1e-4
    assert "is a vision tower" in cli.error("pull", tmp_path / "mmproj-tiny-f32.gguf")


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return TinySeer("qwen3_5", tmp_path_factory.mktemp("qwen"))


def test_a_tower_is_fetched_when_first_needed_and_goes_with_its_model(cli, hub, qwen, tmp_path):
    hub.publish(files_of(qwen.folder))
    picture(40, 30).save(tmp_path / "a.png")
    cli("pull", hub.repo, "--name", "m")
    model = Path(cli.json("show", "m")["path"]).read_bytes()
    cli("run", "m", "Hi", "--max-tokens", 1)
    assert cli.json("show", "m")["tower"] == "not yet fetched"
    ask = ["run", "m", "Hi", "--image", tmp_path / "a.png", "--max-tokens", 4, "--seed", 1]
    first = cli.json(*ask)
    hub.requests.clear()
    assert cli.json(*ask)["tokens"] == first["tokens"] and not hub.requests
    assert Path(cli.json("show", "m")["path"]).read_bytes() == model
    assert len(cli.json(*ask, "--image-tokens", 4)["prompt_tokens"]) < len(first["prompt_tokens"])
    assert "turned off" in cli.error(*ask, "--tower", "off")
    assert [model["model"] for model in cli.json("list")["models"]] == ["m"]
    cli("rm", "m")
    assert not list((cli.home / "towers").iterdir())


def test_a_missing_or_wrong_tower_is_named(cli, qwen, small, tmp_path):
    picture(40, 30).save(tmp_path / "a.png")
    ask = ["Hi", "--image", tmp_path / "a.png", "--max-tokens", 1]
    assert "small takes text only" in small.error("run", "small", *ask)
    assert "b.png" in cli.error("run", "never/fetched", "Hi", "--image", tmp_path / "b.png")
    cli("pull", shutil.copytree(qwen.folder, tmp_path / "copy"), "--name", "m")
    shutil.rmtree(tmp_path / "copy")
    assert "coppice pull m --tower" in cli.error("run", "m", *ask)
    gemma = TinySeer("gemma4_moe", tmp_path / "gemma")
    assert "is for a gemma4 model" in cli("pull", "m", "--tower", gemma.folder, check=False).stderr
    cli("pull", "m", "--tower", qwen.folder)
    cli("run", "m", *ask)


def test_real_smolvlm_gives_the_tokens_of_transformers(cli, tmp_path):
    folder = snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    image = Image.new("RGB", (700, 310), "white")
    ImageDraw.Draw(image).ellipse((60, 50, 270, 260), fill="red")
    ImageDraw.Draw(image).rectangle((420, 60, 620, 250), fill="blue")
    image.save(tmp_path / "shapes.png")
    question = "What shapes and colours are in this image?"
    # Two tiles and the whole picture, rather than eight.
    processor = AutoProcessor.from_pretrained(folder, size={"longest_edge": 1024})
    content = [{"type": "image"}, {"type": "text", "text": question}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=prompt, images=[image], return_tensors="pt")
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    expected = model.generate(**inputs, max_new_tokens=20, do_sample=False)[0].tolist()

    cli("pull", folder, "--quant", "f16", "--name", "m")
    flags = ["--image", tmp_path / "shapes.png", "--image-tokens", 192, "--temperature", 0, "--max-tokens", 20]
    reply = cli.json("run", "m", question, *flags)
    assert reply["prompt_tokens"] + reply["tokens"] == expected
    assert "red" in reply["text"].lower()
