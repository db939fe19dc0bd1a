"""Each family's maths, judged by transformers on small random checkpoints."""

import json
import struct
import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch
from conftest import ROOT
from imports import IDS, Imported, save_checkpoint, small_tokenizer
from llama_tools import LlamaTools, fetch
from logits import divergences, logits_of
from serving import Server
from tiny_checkpoints import FAMILIES, QWEN3_5, VOCAB, WINDOW, YARN, save_tiny, tiny_model
from transformers import AutoModelForCausalLM

VARIANTS = [
    *((name, {}) for name in FAMILIES),
    ("qwen3_5", {"multimodal": True, "linear_num_value_heads": 6}),
    ("qwen3_5_moe", {"multimodal": True, "linear_num_value_heads": 4}),
    ("gemma4_moe", {"multimodal": True}),
    ("qwen3_moe", {"norm_topk_prob": False, "mlp_only_layers": [0]}),
    ("lfm2", {"conv_bias": True, "conv_L_cache": 4}),
]


@pytest.mark.parametrize(("name", "changes"), VARIANTS, ids=[f"{name}-{'-'.join(more)}" for name, more in VARIANTS])
def test_logits_match_and_drafts_change_no_token(cli, smollm2_folder, tmp_path, name, changes):
    model = tiny_model(name, **changes)
    for values in model.state_dict().values():
        values.copy_(values.half())  # Rounding a router's weights could tip its choice.
    save_tiny(model, tmp_path, smollm2_folder)
    ids = torch.randint(VOCAB, (3 * WINDOW + 3,)).tolist()
    assert divergences(cli, tmp_path, "f16", ids, logits_of(model, ids)).max() < 1e-4

    run = ("run", "f16", "One, two, three", "--raw", "--seed", 5, "--temperature", 0.8, "--max-tokens", 2 * WINDOW)
    run += ("--top-k", 8)  # Random weights spread their odds over more tokens than a drafter ranks.
    plain = cli.json(*run, "--draft", "off")
    drafted = cli.json(*run, "--draft", "f16", "--tree-size", 6, "--draft-vocab", VOCAB)
    assert drafted["tokens"] == plain["tokens"]
    assert drafted["target_passes"] < plain["target_passes"] / 2


@pytest.fixture(scope="module")
def tools():
    return LlamaTools(fetch(ROOT / "build"))


def assert_matches(cli, source, expected):
    assert Imported(cli, source, "m", "--quant", "f16").divergences(expected).max() < 1e-4


def edit_json(path, edit):
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))


# By name: the family, whether a GGUF file can record the settings, and those.
SETTINGS = {
    "gemma4_12b": ("gemma4_unified", True, {"multimodal": True}),
    "gemma4_e4b": ("gemma4_small", True, {"multimodal": True, "use_double_wide_mlp": False}),
    "gemma3_4b": ("gemma3", True, {"multimodal": True}),
    "gemma3_scales": ("gemma3", False, {"query_pre_attn_scalar": 12, "final_logit_softcapping": 6.0}),
    "mistral_small": ("mistral", True, {"multimodal": True, "sliding_window": None, "tie_word_embeddings": False}),
    "ministral_3b": ("ministral3", True, {"multimodal": True, "tie_word_embeddings": True}),
    "smollm3_windows": (
        "smollm3",
        False,
        {"no_rope_layers": [0, 1, 1, 0], "use_sliding_window": True, "sliding_window": WINDOW},
    ),
    "smollm3_pattern": ("smollm3", True, {"no_rope_layers": [1, 0, 0, 1]}),
    "phi3_4k": ("phi3", True, {"rope_parameters": {"rope_type": "default"}, "sliding_window": WINDOW}),
    "yarn": ("qwen3", True, {"rope_parameters": YARN}),
    "yarn_on_part_of_a_head": ("qwen3_5", False, {"rope_parameters": QWEN3_5["rope_parameters"] | YARN}),
    "yarn_tuned": (
        "llama",
        True,
        {"rope_parameters": {**YARN, "beta_fast": 4.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 1.5}},
    ),
    "yarn_mscales": ("llama", False, {"rope_parameters": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_wrappers_and_settings_match(cli, tools, tmp_path, name):
    family, fits_gguf, changes = SETTINGS[name]
    expected = save_checkpoint(family, tmp_path / "hf", **changes)
    assert_matches(cli, tmp_path / "hf", expected)
    if fits_gguf:
        assert_matches(cli, tools.convert_tiny(tmp_path / "hf", tmp_path / "tiny.gguf"), expected)


def test_mistral_small_keeps_its_own_head_though_its_wrapper_says_tied(cli, tmp_path):
    expected = save_checkpoint("mistral", tmp_path, multimodal=True, tie_word_embeddings=False)
    edit_json(tmp_path / "config.json", lambda config: config | {"tie_word_embeddings": True})
    assert_matches(cli, tmp_path, expected)


def test_small_gemma_leaves_its_table_on_disk_and_ignores_unused_keys(cli, tmp_path):
    expected = save_checkpoint("gemma4_small", tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    for name in ["k_proj", "v_proj", "k_norm"]:  # As the published checkpoints have them.
        tensors[f"model.layers.4.self_attn.{name}.weight"] = tensors[f"model.layers.1.self_attn.{name}.weight"] + 1
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    assert_matches(cli, tmp_path, expected)
    assert "cannot be calibrated" in cli.error("pull", tmp_path, "--calibrate")

    # Damage to a row of the table goes unnoticed until its token is met, so loading did not read it.
    path = Path(cli.json("show", "m")["path"])
    data = bytearray(path.read_bytes())
    record = b"\x0flayer_embedding"
    (offset,) = struct.unpack_from("<Q", data, data.index(record) + len(record))
    data[offset] ^= 8
    path.write_bytes(data)
    with Server(cli, "m") as server:
        response = server.request("/v1/completions", {"model": "", "prompt": "ab", "max_tokens": 1})
        assert "the checksum of layer_embedding" in response.text


def test_gemma_3_is_read_as_its_published_configs_spell_it(cli, tmp_path):
    expected = save_checkpoint("gemma3", tmp_path, head_dim=256, query_pre_attn_scalar=256, num_key_value_heads=4)
    left_out = ["head_dim", "query_pre_attn_scalar", "num_key_value_heads", "layer_types", "rope_parameters"]
    older = {"rope_theta": 1e3, "rope_local_base_freq": 100.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    edit_json(tmp_path / "config.json", lambda config: {k: v for k, v in config.items() if k not in left_out} | older)
    assert_matches(cli, tmp_path, expected)


def test_long_rope_takes_its_long_factors_for_a_window_past_the_original(cli, tools, tmp_path):
    save_checkpoint("phi3", tmp_path / "hf")
    text = " ".join(map(str, IDS * 2))
    (tmp_path / "text").write_text(text)
    ids = small_tokenizer(byte_level=True).encode(text).ids
    assert 128 < len(ids) < 512
    logits = logits_of(AutoModelForCausalLM.from_pretrained(tmp_path / "hf"), ids)
    perplexity = torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(ids[1:])).exp().item()
    for source in [tmp_path / "hf", tools.convert_tiny(tmp_path / "hf", tmp_path / "tiny.gguf")]:
        cli("pull", source, "--name", "m", "--quant", "f16")
        assert "maximum context length is 128" in cli.error("run", "m", text, "--raw")
        scored = cli.json("eval", "m", "--text", tmp_path / "text", "--ctx", 512)
        assert scored["perplexity"] == pytest.approx(perplexity, rel=2e-4)
    assert "the model's 512 tokens" in cli.error("run", "m", "ab", "--raw", "--ctx", 513)


def test_suppressed_tokens_are_never_generated(cli, tools, tmp_path):
    def reply(source):
        cli("pull", source, "--name", "m", "--quant", "f16")
        return cli.json("run", "m", "ab", "--raw", "--temperature", 0, "--max-tokens", 8, "--ignore-eos")["tokens"]

    folder = tmp_path / "hf"
    save_checkpoint("gemma4_unified", folder, multimodal=True)
    usual = reply(folder)
    edit_json(folder / "generation_config.json", lambda config: config | {"suppress_tokens": [*usual, 10**6]})
    other = reply(folder)
    assert len(other) == 8
    assert not set(other) & set(usual)
    assert reply(tools.convert_tiny(folder, tmp_path / "tiny.gguf")) == other


def test_settings_that_change_nothing_are_no_reason_to_refuse_a_gguf_file(cli, tools, tmp_path):
    expected = save_checkpoint("granite", tmp_path)
    source = tools.convert_tiny(tmp_path, tmp_path / "tiny.gguf")
    idle = {
        "granite.ssm.conv_kernel": 4,
        "granite.rope.scaling.yarn_beta_fast": 32,
        "granite.rope.scaling.attn_factor": 1,
    }
    assert_matches(cli, tools.rewrite(source, tmp_path / "idle.gguf", numbers=idle), expected)
    path = tools.rewrite(source, tmp_path / "bad.gguf", numbers={"granite.rope.scaling.attn_factor": 2})
    assert "rope.scaling.attn_factor" in cli.error("pull", path)


def gguf_tokens(bin_dir, path, text):
    probe = [bin_dir / "probe_gguf_tokens", path]
    return list(
        map(int, subprocess.run(probe, input=f"{text}\0".encode(), capture_output=True, check=True).stdout.split())
    )


def test_phis_markers_swallow_the_line_break_after_them(bin_dir, tools):
    path = tools.folder / "models" / "ggml-vocab-phi-3.gguf"
    assert gguf_tokens(bin_dir, path, "<|user|>\nHi") == [1, 32010, 6324]


def test_the_gpt_4o_pre_tokenizer_splits_at_capitals_and_keeps_contractions(bin_dir, tools, tmp_path):
    merges = ["a B", "t '", "1 2", "3 4"]
    tokens = [*"aBt's1234", *(merge.replace(" ", "") for merge in merges)]
    writer = tools.gguf.GGUFWriter(tmp_path / "4o.gguf", "phi3")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-4o")
    writer.add_token_list(tokens)
    writer.add_token_merges(merges)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    ids = gguf_tokens(bin_dir, tmp_path / "4o.gguf", "aBt's1234")
    assert [tokens[token] for token in ids] == ["a", "B", "t'", "s", "12", "3", "4"]
