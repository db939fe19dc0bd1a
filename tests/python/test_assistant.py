"""Gemma 4's assistant drafter: its importers, its logits beside transformers', and its choice."""

import copy
import json

import pytest
import safetensors.torch
import torch
from imports import IDS, VOCAB, files_of, save_checkpoint
from test_catalogue import ENTRIES
from test_drafters import REPLY, install
from test_gguf import tools  # noqa: F401
from tiny_checkpoints import FAMILIES, WINDOW, randomise
from tiny_drafters import engine_drafts
from transformers import AutoConfig, AutoModelForCausalLM

CLUSTERS = {"use_ordered_embeddings": True, "num_centroids": 20, "centroid_intermediate_top_k": 5}


def save_assistant(folder, family="gemma4", kind="gemma4_assistant", text=None, **settings):
    layers = {
        **copy.deepcopy(FAMILIES[family][1]),
        "model_type": kind.replace("assistant", "text"),
        "vocab_size": VOCAB,
        "hidden_size": 96,
        "num_hidden_layers": 3,
        "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
        "num_kv_shared_layers": 3,
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
        "enable_moe_block": False,
        "use_double_wide_mlp": False,
        **(text or {}),
    }
    config = AutoConfig.for_model(kind, text_config=layers, **{"backbone_hidden_size": 64, **settings})
    model = AutoModelForCausalLM.from_config(config).eval()
    randomise(model)
    # Gemma leaves the scaling of scores to this norm. Without any, each step multiplies the f16 cache's rounding.
    for layer in model.model.layers:
        layer.self_attn.q_norm.weight.data *= layer.self_attn.head_dim**-0.5
    for values in model.state_dict().values():
        values.copy_(values.bfloat16() if values.is_floating_point() else torch.randperm(len(values)))
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def expected_logits(target, assistant, root, path):
    """The steps of transformers' own candidate generator, along a path."""
    read = target.model(torch.tensor([IDS[:root]]), return_shared_kv_states=True)
    shared = dict(read.shared_kv_states)
    # What a sliding layer's cache keeps, and a token at the root's position sees of it.
    shared["sliding_attention"] = tuple(part[:, :, 1 - WINDOW :] for part in shared["sliding_attention"])
    state = read.last_hidden_state[:, -1:]
    for token in [IDS[root], *path]:
        pair = torch.cat([target.get_input_embeddings()(torch.tensor([[token]])), state], dim=-1)
        step = assistant(inputs_embeds=pair, position_ids=torch.tensor([[root]]), shared_kv_states=shared)
        state = step.last_hidden_state
    return step.logits[0, 0]


def assert_assistant_matches(cli, name, target_folder, assistant):
    target = AutoModelForCausalLM.from_pretrained(target_folder, dtype=torch.float32)
    divergences, roots = [], set()
    for _, root, path, tokens, logits in engine_drafts(cli, "m", name):
        expected = expected_logits(target, assistant, root, path)
        assert len(tokens) == (80 if assistant.masked_embedding else 128)
        assert len(set(tokens) - set(expected.topk(len(tokens)).indices.tolist())) <= 1  # A near tie may swap the last.
        ours, theirs = logits.log_softmax(0), expected[tokens].log_softmax(0)
        divergences.append(float((theirs.exp() * (theirs - ours)).sum()))
        roots.add(root)
    print(f"largest KL of {len(divergences)}: {max(divergences):.2g}")
    assert max(divergences) < 1e-4 and min(roots) < WINDOW < max(roots)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gemma4_moe", {}),
        ("gemma4_small", CLUSTERS),
        ("gemma4", {"kind": "gemma4_unified_assistant", "tie_word_embeddings": False}),
    ],
)
def test_logits_match_transformers_and_the_text_is_unchanged(cli, tmp_path, family, settings):
    save_checkpoint(family, tmp_path / "target")
    assistant = save_assistant(tmp_path / "assistant", family, **settings)
    install(cli, tmp_path / "target", "m")
    install(cli, tmp_path / "assistant", "d")
    assert_assistant_matches(cli, "d", tmp_path / "target", assistant)
    for kv in ("f16", "q8"):
        reply = ("run", "m", *REPLY, "--kv", kv)
        drafted = cli.json(*reply, "--draft", "d", "--tree-size", 16)
        assert drafted["text"] == cli.json(*reply, "--draft", "off")["text"]


def test_a_gguf_assistant_has_a_plain_head(cli, tools, tmp_path):  # noqa: F811
    save_checkpoint("gemma4", tmp_path / "target")
    assistant = save_assistant(tmp_path / "assistant", **CLUSTERS)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / "assistant" / name).write_bytes((tmp_path / "target" / name).read_bytes())
    install(cli, tmp_path / "target", "m")
    install(cli, tools.convert_tiny(tmp_path / "assistant", tmp_path / "mtp-m.gguf"), "d")
    assistant.config.use_ordered_embeddings, assistant.masked_embedding = False, None
    assert_assistant_matches(cli, "d", tmp_path / "target", assistant)


def test_one_for_another_model_is_refused_by_name(cli, tmp_path):
    save_checkpoint("gemma4", tmp_path / "gemma4")
    save_checkpoint("llama", tmp_path / "llama")
    for target, changes, message in [
        ("gemma4", {"backbone_hidden_size": 128}, "width of 128, not 64"),
        ("gemma4", {"text": {"vocab_size": VOCAB + 1}}, f"vocabulary of {VOCAB + 1}, not {VOCAB}"),
        ("gemma4", {"text": {"global_head_dim": 16}}, "full attention with 1 KV heads of size 16, not 1 of size 32"),
        ("gemma4", {"text": {"sliding_window": 99}}, f"sliding window of 99, not {WINDOW}"),
        ("llama", {}, "a model with sliding attention"),
    ]:
        save_assistant(tmp_path / "assistant", **changes)
        error = cli.error("run", tmp_path / target, *REPLY, "--draft", tmp_path / "assistant")
        assert f"{tmp_path / 'assistant'} cannot draft for {tmp_path / target}" in error and message in error
    assert "is a drafter" in cli.error("run", tmp_path / "assistant", "hello")


def test_a_token_order_is_checked(cli, tmp_path):
    save_checkpoint("gemma4", tmp_path / "target")
    save_assistant(tmp_path / "assistant", **CLUSTERS)
    weights, name = tmp_path / "assistant" / "model.safetensors", "masked_embedding.token_ordering"
    tensors = safetensors.torch.load(weights.read_bytes())
    run = ("run", tmp_path / "target", *REPLY, "--tree-size", 8, "--draft", tmp_path / "assistant")
    for order in (tensors[name].int(), tensors[name] * 0):  # As MLX writes it, and as an untrained one has it.
        safetensors.torch.save_file(tensors | {name: order}, weights)
        cli(*run)
    safetensors.torch.save_file(tensors | {name: tensors[name] + 1}, weights)
    assert "a token outside the vocabulary" in cli.error(*run)


@pytest.mark.parametrize(("folder", "key"), [("my-gemma", "assistant"), ("my-gemma-QAT", "qat_assistant")])
def test_a_model_of_a_catalogued_shape_fetches_its_assistant(cli, hub, tmp_path, folder, key):
    """The shape has to be real, so the weights are zeros in a sparse file."""
    entry = ENTRIES["gemma4:e2b"]
    vocab, width, layers = entry["shape"]
    save_checkpoint("gemma4", tmp_path / folder)
    config = AutoConfig.for_model(
        "gemma4_text",
        **FAMILIES["gemma4"][1]
        | {"vocab_size": vocab, "hidden_size": width, "num_hidden_layers": layers, "layer_types": None},
    )
    config.save_pretrained(tmp_path / folder)
    with torch.device("meta"):
        tensors = AutoModelForCausalLM.from_config(config).state_dict()
    header, end = {}, 0
    for name, values in tensors.items():
        if name != "lm_head.weight":
            header[name] = {
                "dtype": "BF16",
                "shape": values.shape,
                "data_offsets": [end, end := end + 2 * values.numel()],
            }
    text = json.dumps(header).encode()
    with (tmp_path / folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    save_assistant(tmp_path / "assistant", text={"vocab_size": vocab, "hidden_size": 32}, backbone_hidden_size=width)
    hub.repo = entry[key]
    hub.publish(files_of(tmp_path / "assistant"))
    install(cli, tmp_path / folder, "m")
    assert f"drafts from {entry[key]}" in cli("run", "m", "ab", "--raw", "--max-tokens", 1).stderr

    plans = [cli.json("show", "m", "--ctx", 100, *flags)["memory_plan"] for flags in ([], ["--draft", "lookup"])]
    assert plans[0]["drafter"] > vocab * 32 // 2 and plans[1]["drafter"] == 0
    tight = sum(plans[1][part] for part in ("program", "weights", "state", "scratch"))
    cramped = cli("run", "m", "ab", "--raw", "--max-tokens", 1, "--ctx", 100, "--memory", f"{-(-tight >> 10)}K")
    assert f"going on without the draft model {entry[key]}" in cramped.stderr


def test_while_experts_stream_it_drafts_only_if_they_can_spare_its_memory(cli, tmp_path):
    save_checkpoint(
        "gemma4_moe", tmp_path / "target", num_experts=128, moe_intermediate_size=512, max_position_embeddings=2**22
    )
    save_assistant(tmp_path / "assistant")
    install(cli, tmp_path / "target", "m")
    install(cli, tmp_path / "assistant", "d", "--target", "m")
    plan = cli.json("show", "m", "--ctx", 256)["memory_plan"]
    fixed = sum(plan[part] for part in ("program", "weights", "drafter", "state", "scratch"))
    # Either way the longest window would leave next to no slots, so it is those at the start that count.
    for slots, message in [(24, "drafts from d"), (6, "better spent on streamed experts")]:
        log = cli("run", "m", *REPLY, "--memory", f"{fixed + slots * plan['drafter'] >> 10}K").stderr
        assert "Experts stream" in log and message in log
