"""GGUF files that llama.cpp's tools wrote, judged by transformers and by llama.cpp's own reading of them."""

import json
import os
import shutil
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from imports import Imported, files_of, save_checkpoint, small_tokenizer
from llama_tools import LlamaTools, fetch
from serving import Server
from tiny_checkpoints import FAMILIES, WINDOW, save_tiny, tiny_model
from tiny_drafters import add_mtp_head, assert_drafts_match, tiny_mtp
from transformers import AutoTokenizer

# What a GGUF file cannot record.
PLAINER = {
    "mistral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "lfm2_moe": {"routed_scaling_factor": 1.0},
}
WIDE = {"hidden_size": 256, "intermediate_size": 256}  # Rows of whole K blocks.

EXACT = 3e-4  # What the f16 of the model that it is compared with loses.
# The encoding that each type becomes, and the relative error that this may add.
TYPES = {
    "Q8_0": ("q8s", EXACT),
    "Q4_0": ("q4s", EXACT),
    "Q4_1": ("q4g32", EXACT),
    "Q6_K": ("q6", EXACT),
    "Q3_K": ("q4g16", EXACT),
    "MXFP4": ("fp4", EXACT),
    "NVFP4": ("q6", 5e-3),
    "Q2_K": ("q5-rotated", 0.04),
    **dict.fromkeys(["IQ4_NL", "IQ4_XS"], ("iq4", 1e-3)),
    **dict.fromkeys(["Q5_0", "Q5_1", "Q5_K"], ("q5", 0.01)),
    **dict.fromkeys(["Q4_K", "IQ3_S", "IQ1_S"], ("q4", 0.016)),
    **dict.fromkeys(["TQ1_0", "TQ2_0", "Q1_0", "Q2_0"], ("q4g64", EXACT)),
    **dict.fromkeys(["IQ3_XXS", "IQ2_XXS"], ("q4", 0.025)),
    **dict.fromkeys(["IQ2_XS", "IQ2_S", "IQ1_M"], ("q4", 0.07)),
}
AT_THEIR_OWN_SIZE = {"Q8_0", "Q4_0", "Q4_1", "Q4_K", "Q5_0", "Q5_1", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"}


@pytest.fixture(scope="session")
def tools():
    return LlamaTools(fetch(ROOT / "build"))


def convert_family(tools, family, folder, *options, **changes):
    """Returns the file, and transformers' logits."""
    expected = save_checkpoint(family, folder / "hf", **PLAINER.get(family, {}), **changes)
    if family.startswith("qwen3_5"):
        options = ("--no-mtp", *options)
    return tools.convert_tiny(folder / "hf", folder / "tiny.gguf", *options), expected


@pytest.fixture(scope="module")
def llama(tools, tmp_path_factory):
    return convert_family(tools, "llama", tmp_path_factory.mktemp("llama"), num_hidden_layers=1, **WIDE)[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_converted_family_matches_transformers(cli, tools, tmp_path, family):
    path, expected = convert_family(tools, family, tmp_path)
    assert Imported(cli, path, "m", "--quant", "f16").divergences(expected).max() < 1e-4


ROPE = {"rope_theta": 500.0, "factor": 8.0}
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("family", "options", "changes"),
    [
        ("qwen3_5_moe", ["--fuse-gate-up-exps", "--fuse-qkv"], {"multimodal": True}),
        ("gemma4_moe", ["--fuse-gate-up-exps"], {"multimodal": True}),
        ("llama", ["--fuse-qkv"], {"attention_bias": True, "rope_parameters": {"rope_type": "linear", **ROPE}}),
        ("llama", ["--outtype", "f16"], {"rope_parameters": {"rope_type": "llama3", **ROPE, **LLAMA3}}),
    ],
)
def test_other_layouts_match_transformers(cli, tools, tmp_path, family, options, changes):
    path, expected = convert_family(tools, family, tmp_path, *options, **changes)
    assert Imported(cli, path, "m", "--quant", "f16").divergences(expected).max() < 1e-4


def test_a_sliding_window_is_used_if_a_file_has_one_and_gemma_must(cli, tools, tmp_path):
    expected = save_checkpoint("mistral", tmp_path / "mistral")
    source = tools.convert_tiny(tmp_path / "mistral", tmp_path / "mistral.gguf")
    path = tools.rewrite(source, tmp_path / "window.gguf", numbers={"llama.attention.sliding_window": WINDOW})
    assert Imported(cli, path, "m", "--quant", "f16").divergences(expected).max() < 1e-4

    source, _ = convert_family(tools, "gemma4", tmp_path)
    path = tools.rewrite(source, tmp_path / "none.gguf", without=["gemma4.attention.sliding_window"])
    assert '"attention.sliding_window" is missing' in cli.error("pull", path)


def test_ollamas_gemma_4_matches_transformers(cli, tools, tmp_path):
    def rename(tensors):
        for name in [name for name in tensors if name.endswith("ffn_down_exps.scale")]:
            tensors[name.replace("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")] = tensors.pop(name)

    source, expected = convert_family(tools, "gemma4_moe", tmp_path)
    strings = {"tokenizer.ggml.model": "llama", "tokenizer.ggml.pre": "gemma4"}
    without = ["tokenizer.ggml.add_space_prefix", "tokenizer.ggml.add_bos_token"]
    path = tools.rewrite(source, tmp_path / "ollama.gguf", rename, strings, without=without)
    assert Imported(cli, path, "m", "--quant", "f16").divergences(expected).max() < 1e-4
    text = "ab spare300"
    ids = cli.json("run", "m", text, "--raw", "--max-tokens", 1)["prompt_tokens"]
    assert ids == small_tokenizer(byte_level=False).encode("<bos>" + text).ids


def test_an_mtp_layer_becomes_the_models_head(cli, tools, tmp_path, monkeypatch):
    monkeypatch.setattr("conversion.qwen.Qwen3_5TextModel.no_mtp", False)  # The converter remembers --no-mtp.
    expected = save_checkpoint("qwen3_5", tmp_path, mtp_num_hidden_layers=1)
    head = tiny_mtp()
    add_mtp_head(tmp_path, head.state_dict())
    path = tools.convert_tiny(tmp_path, tmp_path / "mtp.gguf")
    assert Imported(cli, path, "m", "--quant", "f16").divergences(expected).max() < 1e-4
    assert_drafts_match(cli, "m", "m", tmp_path, head)


def retype(tools, source, path, name):
    kind = tools.gguf.GGMLQuantizationType[name]

    def quantise(tensors):
        tensors |= {key: (tools.quantise(data, kind), kind) for key, (data, _) in tensors.items() if data.ndim > 1}

    return tools.rewrite(source, path, quantise)


@pytest.mark.parametrize("name", [*TYPES, "F16", "BF16"])
def test_each_type_decodes_as_in_llama_cpp(cli, tools, llama, tmp_path, name):
    path = retype(tools, llama, tmp_path / "typed.gguf", name)
    expected = Imported(cli, tools.dequantise(path, tmp_path / "floats.gguf"), "floats", "--quant", "f16")
    assert Imported(cli, path, "wide", "--quant", "f16").worst_error(expected) < 1e-5
    if name in TYPES:
        encoding, error = TYPES[name]
        model = Imported(cli, path, "own")
        assert {kind for kind, _ in model.tensors().values()} == {encoding, "f32"}
        assert model.worst_error(expected) < error
        assert (f"{name} as {encoding[:2]}" in model.messages) == (name not in AT_THEIR_OWN_SIZE)


@pytest.mark.parametrize(
    ("gate", "up", "encoding", "error"),
    [("Q4_K", "Q5_K", "q5", 0.012), ("IQ4_XS", "Q4_K", "q6-rotated", 0.02), ("Q5_K", "Q6_K", "q8-rotated", 7e-3)],
)
def test_a_gate_and_up_of_two_types_share_an_encoding(cli, tools, llama, tmp_path, gate, up, encoding, error):
    def quantise(tensors):
        for key, (data, _) in tensors.items():
            if data.ndim > 1:
                kind = tools.gguf.GGMLQuantizationType[gate if "gate" in key else up]
                tensors[key] = (tools.quantise(data, kind), kind)

    path = tools.rewrite(llama, tmp_path / "mixed.gguf", quantise)
    expected = Imported(cli, tools.dequantise(path, tmp_path / "floats.gguf"), "floats", "--quant", "f16")
    model = Imported(cli, path, "own")
    assert {model.tensors()[f"layers.0.ffn.{name}"][0] for name in ("gate", "up")} == {encoding}
    assert model.worst_error(expected) < error


def test_floats_that_were_trained_for_q4_0_keep_their_levels(cli, tools, llama, tmp_path):
    trained = tools.dequantise(retype(tools, llama, tmp_path / "q4.gguf", "Q4_0"), tmp_path / "floats.gguf")
    expected = Imported(cli, trained, "floats", "--quant", "f16")
    model = Imported(cli, retype(tools, trained, tmp_path / "bf16.gguf", "BF16"), "m")
    assert {kind for kind, _ in model.tensors().values()} == {"q4s", "f32"}
    assert model.worst_error(expected) < 1e-3
    assert "trained for 4 bits" in model.messages
    assert "q4s" not in {kind for kind, _ in Imported(cli, llama, "plain").tensors().values()}


def test_a_narrower_width_says_that_it_rounds_twice(cli, tools, llama, tmp_path):
    path = retype(tools, llama, tmp_path / "q8.gguf", "Q8_0")
    assert "rounded twice" in Imported(cli, path, "m", "--quant", "q4").messages


@pytest.mark.parametrize("mix", ["Q4_K_M", "Q5_K_M", "Q4_0", "IQ4_XS"])
def test_files_from_llama_quantize(cli, tools, tmp_path, mix):
    if "LLAMA_CPP_BIN" not in os.environ:
        pytest.skip("set LLAMA_CPP_BIN to a folder that has llama-quantize")
    for family in ["llama", "qwen3_5_moe", "gemma4_moe", "lfm2_moe", "granite_moe"]:
        source, _ = convert_family(tools, family, tmp_path / family, **WIDE)
        path = tmp_path / f"{family}.gguf"
        command = [Path(os.environ["LLAMA_CPP_BIN"], "llama-quantize"), source, path, mix]
        subprocess.run(command, capture_output=True, check=True)
        expected = Imported(cli, tools.dequantise(path, tmp_path / "floats.gguf"), "floats", "--quant", "f16")
        model = Imported(cli, path, "own")
        assert model.worst_error(expected) < 0.012, family
        # What remains is from 8-bit activations, whose rounding a random DeltaNet magnifies.
        assert model.divergences(expected.logits()).median() < (0.2 if family == "qwen3_5_moe" else 0.05), family


def test_split_files_open_from_any_part_and_from_a_hub(cli, hub, tools, llama, tmp_path):
    folder = tmp_path / "repo" / "Q4_K_M"
    folder.mkdir(parents=True)
    tools.convert_tiny(llama.parent / "hf", folder / "tiny-Q4_K_M.gguf", "--split-max-tensors", "5")
    parts = sorted(folder.iterdir())
    assert len(parts) == 3
    whole = Imported(cli, llama, "whole")
    assert Imported(cli, parts[1], "part").worst_error(whole) == 0
    assert Imported(cli, folder, "folder").worst_error(whole) == 0

    others = ["tiny-Q8_0.gguf", "tiny-UD-Q4_K_XL.gguf", "mmproj-Q4_K_M.gguf"]
    hub.publish(files_of(folder.parent) | dict.fromkeys(others, b"not wanted"))
    assert Imported(cli, f"{hub.repo}:Q4_K_M", "asked").worst_error(whole) == 0
    assert Imported(cli, hub.repo, "usual").worst_error(whole) == 0
    assert not any(other in request.path for other in others for request in hub.requests)
    assert "tiny-Q8_0, tiny-UD-Q4_K_XL" in cli.error("pull", f"{hub.repo}:Q6_K")

    run = ["run", f"{hub.repo}:Q4_K_M", "ab", "--raw", "--max-tokens", "1"]
    hub.requests.clear()
    cli(*run)
    assert hub.requests == []

    parts[2].unlink()
    assert f"{parts[2].name} is missing" in cli.error("pull", parts[0])
    assert "is part 1 of 3" in cli.error("pull", parts[0].rename(folder / "renamed.gguf"))


def test_a_broken_download_resumes_and_is_hashed(cli, hub, llama):
    data = llama.read_bytes()
    hub.publish({"tiny-F32.gguf": data})
    hub.break_at, hub.on_break = len(data) * 3 // 4, lambda: hub.statuses.append(400)
    assert "cannot download" in cli.error("pull", hub.repo, "--name", "m")
    hub.break_at = None
    hub.requests.clear()
    assert Imported(cli, hub.repo, "m").worst_error(Imported(cli, llama, "local")) == 0
    assert hub.weight_bytes_sent() < len(data) / 2

    hub.corrupt_at = len(data) - 4
    assert "does not match its published SHA-256" in cli.error("pull", hub.repo, "--name", "wrong")


def test_the_tokenizer_template_and_defaults_come_from_the_file(cli, tools, smollm2_folder, tmp_path):
    save_tiny(tiny_model("llama", tie_word_embeddings=True), tmp_path, smollm2_folder)
    (tmp_path / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 1}))
    (tmp_path / "alone").mkdir()
    path = shutil.move(tools.convert(tmp_path, tmp_path / "smol.gguf"), tmp_path / "alone")
    text = "Très bien!  It's 12345 acres,\n\n\tisn't it? 🌳 <|im_start|>"
    messages = [{"role": "user", "content": text[:-12]}]
    tokenizer = AutoTokenizer.from_pretrained(smollm2_folder)
    chat = [cli.json("run", path, text[:-12], "--max-tokens", "8", "--seed", seed) for seed in (1, 2)]
    assert chat[0]["prompt_tokens"] == tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert chat[0]["tokens"] == chat[1]["tokens"]
    assert cli.json("run", path, text, "--raw", "--max-tokens", "1")["prompt_tokens"] == tokenizer.encode(text)
    assert tokenizer.eos_token_id in cli.json("show", "smol")["stop_ids"]


@pytest.mark.parametrize(("name", "start"), [("gemma-4", ["2"]), ("qwen35", []), ("llama-spm", ["1"]), ("refact", [])])
def test_real_vocabularies_give_their_recorded_ids(bin_dir, tools, name, start):
    path = tools.folder / "models" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    recorded = zip(texts, Path(f"{path}.out").read_text().splitlines(), strict=False)
    # Qwen's own tokenizer composes accents first, as we do, and llama.cpp does not.
    expected = {text: start + ids.split() for text, ids in recorded if unicodedata.is_normalized("NFC", text)}
    assert len(expected) > 40
    stdin = "".join(f"{text}\0" for text in expected).encode()
    output = subprocess.run([bin_dir / "probe_gguf_tokens", path], input=stdin, capture_output=True, check=True).stdout
    assert [line.split() for line in output.decode().splitlines()] == list(expected.values())


def test_what_cannot_be_imported_is_named(cli, tools, llama, tmp_path):
    types = tools.gguf.GGMLQuantizationType
    up = "blk.0.ffn_up.weight"

    def put(name, data, kind=types.F32):
        return {"edit": lambda tensors: tensors.update({name: (data, kind)})}

    cases = {
        'architecture "mamba" is not supported': {"strings": {"general.architecture": "mamba"}},
        'type "adapter" is not supported': {"strings": {"general.type": "adapter"}},
        'pre-tokenizer "new" is not supported': {"strings": {"tokenizer.ggml.pre": "new"}},
        'tokenizer "rwkv" is not supported': {"strings": {"tokenizer.ggml.model": "rwkv"}},
        "llama.attention.clamp_kqv is not supported": {"numbers": {"llama.attention.clamp_kqv": 8}},
        '"block_count" must be': {"numbers": {"llama.block_count": 2**32 - 1}},
        "blk.1.attn_norm.weight is missing": {"numbers": {"llama.block_count": 2}},
        f"{up} is missing": {"edit": lambda tensors: tensors.pop(up)},
        f"{up} is I8": put(up, np.zeros((256, 256), np.int8), types.I8),
        f"{up} has shape [128, 256]": put(up, np.zeros((128, 256), np.float32)),
        f"{up}: a weight": put(up, np.full((256, 256), np.nan, np.float32)),
        "blk.0.attn_sinks.weight has no place": put("blk.0.attn_sinks.weight", np.zeros(4, np.float32)),
    }
    path = tmp_path / "bad.gguf"
    for message, change in cases.items():
        assert message in cli.error("pull", tools.rewrite(llama, path, **change))

    data = llama.read_bytes()
    damaged = {
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
        "cut short": data[:-100],
        f"claims {2**60} tensors": data[:8] + (2**60).to_bytes(8, "little") + data[16:],
    }
    for message, contents in damaged.items():
        path.write_bytes(contents)
        assert message in cli.error("pull", path)
    assert [path for path in cli.home.rglob("*") if path.is_file()] == []


def test_llama_servers_flag_keeps_a_file_of_floats_unquantised(cli, llama):
    with Server(cli, "-m", llama) as server:
        assert server.json("/api/tags")["models"][0]["details"]["quantization_level"] == "f16"
