"""Checkpoints that lalamo wrote, beside lalamo's own logits. mirai/write.py says how they were made."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from imports import IDS, Imported, files_of
from logits import installed_divergences
from tiny_drafters import engine_drafts
from tokenizers import Tokenizer

FIXTURES = Path(__file__).with_name("mirai")
REPLY = ("abab", "--raw", "--max-tokens", 40, "--seed", 1, "--temperature", 2, "--ignore-eos")
PATHS = [[], [7], [8], [8, 9]]


def copied(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def edit_json(path, change):
    config = json.loads(path.read_text())
    path.write_text(json.dumps(change(config) or config))


def read_header(path):
    data = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    return json.loads(data[8:end]), end


def edit_header(path, change):
    header, end = read_header(path)
    text = json.dumps(change(header) or header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + path.read_bytes()[end:])


def place_of(path, name):
    header, end = read_header(path)
    return end + header[name]["data_offsets"][0]


def layer_of(config, number=0):
    return config["decoder_config"]["transformer_config"]["layer_configs"][number]


@pytest.mark.parametrize(
    ("name", "encoding", "rounded_again"),
    [
        ("qwen3_5_m", "q4g32", ("delta.alpha", "delta.beta")),
        ("lfm2_l", "q8s", ()),
        ("llama_0_16", "q4g64", ("mixer.key", "mixer.value")),
    ],
)
def test_logits_match_lalamo_and_codes_are_kept(cli, name, encoding, rounded_again):
    expected = np.load(FIXTURES / name / "expected.npz")
    assert expected["ids"].tolist() == IDS
    logits = torch.tensor(expected["logits"])
    assert Imported(cli, FIXTURES / name, "exact", "--quant", "f16").divergences(logits).max() < 1e-4
    kept = Imported(cli, FIXTURES / name, "kept")
    for device in ("cpu", "reference"):  # We round each product's input to int8, where lalamo rounds all to BF16.
        assert installed_divergences(cli, "kept", IDS, logits, device).mean() < 3 * expected["rounding"]
    others = {
        tensor
        for tensor, (stored, _) in kept.tensors().items()
        if stored not in (f"{encoding}-rotated", "f32", "signs")
    }
    assert {tensor.split(".", 2)[2] for tensor in others if "drafter" not in tensor} == set(rounded_again)
    assert b'"needs":["matrix_signs"' in Path(kept.path).read_bytes()


def test_the_template_stops_and_sampling_come_from_the_config(cli):
    cli("pull", FIXTURES / "lfm2_l", "--name", "m")
    shown = cli.json("show", "m")
    assert (shown["family"], shown["quant"], shown["stop_ids"]) == ("lfm2", "q8", [0, 5])
    assert shown["sampling"] == {"temperature": 0.6, "top_k": 30}
    tokenizer = Tokenizer.from_file(str(FIXTURES / "qwen3_5_m/tokenizer.json"))
    for options, text in [((), 'Say "é".\n'), (("--system", "own"), "own")]:
        chat = cli.json("run", "m", "hi", "--max-tokens", 1, *options)
        assert chat["prompt_tokens"] == tokenizer.encode(f"<system>{text}<eos><user>hi<eos><assistant>").ids[1:]


def test_the_second_format_of_tokenizer_json_is_read_as_the_first(bin_dir):
    paths = [FIXTURES / name / "tokenizer.json" for name in ("qwen3_5_m", "lfm2_l")]
    assert [json.loads(path.read_text())["version"] for path in paths] == ["1.0", "2.0"]
    texts = json.dumps(["ab ab", "é<eos>\n"]).encode()
    first, second = (
        json.loads(subprocess.check_output([bin_dir / "probe_tokenize", path], input=texts)) for path in paths
    )
    assert first == second
    assert second[0]["special"] == [0, 257, 258]


def assert_drafts_match_lalamo(cli, target, drafter, most_error):
    expected, compared = np.load(FIXTURES / "qwen3_5_m/speculator/expected.npz"), 0
    for kind, root, path, tokens, logits in engine_drafts(cli, target, drafter):
        if f"{kind}_{root}" in expected:
            row = expected[f"{kind}_{root}"][len(path) if kind == "marginal" else PATHS.index(path)]
            assert np.abs(logits.numpy() - row[tokens]).max() < most_error * row.std(), (kind, root, path)
            compared += 1
    assert compared == 3 * (5 + len(PATHS))


def test_the_speculator_matches_lalamo_and_drafts_by_default(cli):
    folder = FIXTURES / "qwen3_5_m"
    cli("pull", folder, "--quant", "f16", "--name", "exact")
    assert_drafts_match_lalamo(cli, "exact", "exact", 0.02)  # lalamo rounds Weaver's corrections to BF16.
    kept = Imported(cli, folder, "m")
    assert {stored for name, (stored, _) in kept.tensors().items() if "drafter" in name} == {
        "q4g64-rotated",
        "f32",
        "signs",
    }
    assert_drafts_match_lalamo(cli, "m", "m", 0.4)  # Most of that is the rounding of this small target.
    drafted = cli("run", "m", *REPLY, "--draft-vocab", 100)
    assert "drafts from its DFlash and Weaver" in drafted.stderr
    assert drafted.stdout == cli("run", "m", *REPLY, "--draft", "off").stdout
    cli("pull", folder / "speculator", "--name", "alone", "--target", "exact")
    assert_drafts_match_lalamo(cli, "exact", "alone", 0.1)


def test_a_model_whose_head_is_rotated_on_both_sides_can_draft(cli):
    cli("pull", FIXTURES / "llama_0_16", "--name", "m")
    drafted = cli("run", "m", *REPLY, "--draft", "m", "--draft-vocab", 100, "--tree-size", 6)
    assert drafted.stdout == cli("run", "m", *REPLY, "--draft", "off").stdout


def test_a_speculator_for_another_model_is_named_and_left_out(cli, tmp_path):
    folder = copied("llama_0_16", tmp_path)
    cli("run", folder, *REPLY)
    shutil.copytree(FIXTURES / "qwen3_5_m/speculator", folder / "speculator")
    reason = f"{folder}/speculator cannot draft for {folder}: it was made for a layer count of 3, not 1"
    assert f"its drafter was left out: {reason}" in cli("pull", folder, "--name", "m").stderr
    assert "drafter" not in cli.json("show", "m")
    assert reason in cli.error("pull", folder / "speculator", "--target", "m")


def as_later_versions_write_it(folder):
    """Their source nests a layer's parts and a matrix's rotation. None of them is on PyPI to write a file."""

    def nest_layers(stack):
        for layer in stack["layer_configs"]:
            for part in ("mixer", "mlp"):
                names = {"pre_norm": f"pre_{part}_norm", "post_norm": f"post_{part}_norm", "conv": f"{part}_conv"}
                layer[part] = {
                    f"{new}_config": layer.pop(f"{old}_config") for new, old in (names | {"body": part}).items()
                }
            layer |= {"prologue_configs": [], "epilogue_configs": []}
            if layer["mixer"]["body_config"]["type"] == "DeltaNetConfig":
                layer["mixer"]["body_config"]["output_gate"] = {"type": "SiLU", "alpha": 1.0}

    def nest_model(config):
        nest_layers(config["decoder_config"]["transformer_config"])
        config["decoder_config"]["transformer_config"]["residual_config"] = {"type": "AdditiveResidualConfig"}
        config["decoder_config"]["embedding_config"]["permute_indices"] = False
        config["token_codec_config"]["response_format"] = {"prefixes": ["</think>"]}

    def nest_speculator(config):
        nest_layers(config["speculator_config"]["draft_config"])
        return config["speculator_config"]

    def renamed(name):
        for part in ("mixer", "mlp") if ".layers." in name else ():
            name = name.replace(f".{part}.", f".{part}.body.").replace(f".pre_{part}_norm.", f".{part}.pre_norm.")
        return name.removeprefix("speculator.")

    def nested_spec(text):
        spec = json.loads(text)
        if spec["type"] == "HybridSpec":
            rotation = {key: spec.pop(f"incoherence_{key}") for key in ("block_size", "processing_mode")}
            spec["incoherence_spec"] = {"type": "HadamardSpec", **rotation}
        return json.dumps(spec)

    def nest_header(header):
        specs = {renamed(name): nested_spec(text) for name, text in header["__metadata__"].items()}
        return {renamed(name): tensor for name, tensor in header.items()} | {"__metadata__": specs}

    edit_json(folder / "config.json", nest_model)
    edit_json(folder / "speculator/config.json", nest_speculator)
    for path in folder.rglob("*.safetensors"):
        edit_header(path, nest_header)
    return folder


def test_the_nested_layout_of_later_versions_gives_the_same_model(cli, tmp_path):
    later = Imported(cli, as_later_versions_write_it(copied("qwen3_5_m", tmp_path)), "later")
    assert later.worst_error(Imported(cli, FIXTURES / "qwen3_5_m", "m")) == 0


def test_a_download_resumes_and_is_checked(cli, hub):
    folder = FIXTURES / "qwen3_5_m"
    hub.publish(files_of(folder))
    name = "decoder.transformer.layers.1.mixer.qkvg_projection.weights.quantized."
    for part in ("scales", "zero_points", "weights"):
        hub.corrupt_at, hub.corrupt_once = place_of(folder / "model.safetensors", name + part), True
        assert "SHA-256" in cli.error("pull", hub.repo)
    hub.break_at = place_of(folder / "model.safetensors", name + "weights") + 9000
    pull = subprocess.Popen(cli.command("pull", hub.repo, "--name", "hub"), env=cli.env, stderr=subprocess.DEVNULL)
    hub.on_break = pull.terminate
    assert pull.wait() != 0
    hub.break_at = None
    assert Imported(cli, hub.repo, "hub").worst_error(Imported(cli, folder, "m")) == 0


SPEC = "decoder.transformer.layers.0.mlp.down_projection.weights.spec"


def in_spec(old, new):
    return lambda header: header["__metadata__"].update({SPEC: header["__metadata__"][SPEC].replace(old, new)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(type="TTSModelConfig"), "TTSModelConfig is not supported"),
        (lambda config: {"toolchain_version": "0.6.9", "model_type": "language_model"}, "from lalamo 0.6.9"),
        (lambda config: layer_of(config, 1)["mixer_config"].update(qkv_projection_config={}), "older than 0.16"),
        (lambda config: layer_of(config)["mixer_config"].update(type="Mamba2Config"), "Mamba2Config"),
        (lambda config: layer_of(config)["mlp_config"].update(type="MixtureOfExpertsConfig"), "MixtureOfExperts"),
        (lambda config: layer_of(config).update(novelty=2), 'layer_configs[0]: lalamo\'s setting "novelty"'),
        (lambda config: layer_of(config)["pre_mlp_norm_config"].update(subtract_mean=True), '"subtract_mean"'),
        (lambda config: layer_of(config).update(hidden_dim=64), "has shape [256, 96], but config.json calls for"),
        (lambda config: layer_of(config).update(novelty=None, switch=False, parts=[]), None),
        (lambda config: config["generation_config"].update(novelty=2), None),
    ],
)
def test_a_config_is_refused_by_name_only_if_it_matters(cli, tmp_path, change, message):
    folder = copied("lfm2_l", tmp_path)
    edit_json(folder / "config.json", change)
    if message is None:
        cli("pull", folder)
    else:
        assert message in cli.error("pull", folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (in_spec("IntSpec", "TrellisSpec"), "TrellisSpec is not supported"),
        (in_spec('"adapter_spec": null', '"adapter_spec": {"type": "LowRankSpec"}'), '"adapter_spec"'),
        (in_spec('"incoherence_block_size": 32', '"incoherence_block_size": 128'), "Hadamard blocks of 32"),
        (in_spec('"bits": 8', '"bits": 3'), "3-bit codes"),
        (in_spec('"is_symmetric": true', '"is_symmetric": false'), "zero_points is missing"),
        (in_spec('"input_output"', '"input"'), "output_signs has no place"),
        (lambda header: header["decoder.embedding.embedding.quantized.weights"].update(dtype="I8"), "is I8, not U8"),
    ],
)
def test_a_matrix_of_an_unknown_type_is_refused_by_name(cli, tmp_path, change, message):
    folder = copied("lfm2_l", tmp_path)
    edit_header(folder / "model.safetensors", change)
    assert message in cli.error("pull", folder)


def test_a_bad_sign_and_calibration_are_refused(cli, tmp_path):
    folder = copied("lfm2_l", tmp_path)
    assert "cannot be calibrated" in cli.error("pull", folder, "--calibrate")
    path = folder / "model.safetensors"
    with path.open("r+b") as file:
        file.seek(place_of(path, "decoder.embedding.embedding.incoherence_signs.output_signs"))
        file.write(struct.pack("<i", 2))
    assert "tensor decoder.embedding.embedding: a sign is 2" in cli.error("pull", folder)
