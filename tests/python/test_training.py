"""The trainer, and its PyTorch drafters, on tiny random targets."""

import copy
import itertools
import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny_checkpoints import randomise, tiny_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModel, PreTrainedTokenizerFast

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from training import fitting, muon
from training.__main__ import main
from training.answering import Sampling, answer
from training.blocks import LayerShape
from training.dflash import DFlash, DFlashConfig
from training.drafter import Drafter, node_logits
from training.errors import InputError
from training.mtp import Mtp, MtpConfig
from training.prompts import built_in_prompts, read_prompts
from training.ranking import likeliest
from training.simulation import TreeShape, grow, tokens_per_pass
from training.target import Target, Text
from training.weaver import Weaver, WeaverConfig, Woven

VOCAB = 64
SHAPE = LayerShape(64, 128, 4, 2, 32, 1e-6)
TOKENS = torch.randint(VOCAB, (16,), generator=torch.Generator().manual_seed(0)).tolist()
LAYERS = ("sliding_attention", "full_attention")


@pytest.fixture(autouse=True)
def one_thread():
    """More threads only spin on tensors this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def tiny_target(family="llama", **changes):
    return Target(tiny_model(family, vocab_size=VOCAB, **changes))


def random_drafter(kind):
    if kind == "mtp":
        drafter = Mtp(MtpConfig(SHAPE, VOCAB, 1e4, 0.25))
    else:
        drafter = DFlash(DFlashConfig(SHAPE, VOCAB, 2, (0, 1), 5, 4, LAYERS, sliding_window=6))
        drafter.even_out(torch.arange(1.0, 129)[None])
    if kind == "weaver":
        drafter = Woven(drafter, Weaver(WeaverConfig(64, 64, 32, 2, 2, 48, 3, candidate_pool_size=20)))
    randomise(drafter)
    return drafter.requires_grad_(False)


def close(actual, expected, tolerance=2e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("family", ["llama", "granite", "gemma4", "qwen3_5", "lfm2"])
def test_a_padded_batch_records_what_each_text_gives_alone(family):
    target = tiny_target(family)
    prompts = [TOKENS[:3], TOKENS[3:12], TOKENS[9:]]
    stop = int(answer(target, prompts[1:2], [], Sampling(3, 0, ()), int)[0].tokens[-1])
    answers = answer(target, prompts, [0], Sampling(6, 0, (stop,)), int)
    assert len({len(one.choices) for one in answers}) > 1
    for prompt, one in zip(prompts, answers, strict=True):
        alone = target.model(one.tokens[None, :-1], output_hidden_states=True)
        logits = alone.logits[0, len(prompt) - 1 :]
        assert one.tokens.tolist() == prompt + logits.argmax(1).tolist()
        close(one.choice_logits, logits.gather(1, one.choices), 1e-3)
        close(one.taps, alone.hidden_states[1][0], 1e-3)
        close(target.embed(one.tokens[:-1]), alone.hidden_states[0][0])


def test_the_mtp_head_is_a_qwen3_5_layer():
    target, head = tiny_target("qwen3_5", num_hidden_layers=1, layer_types=["full_attention"]), random_drafter("mtp")
    oracle = copy.deepcopy(target.decoder)
    oracle.load_state_dict({name: head.state_dict().get(name, old) for name, old in oracle.state_dict().items()})

    def normed(values, norm):
        return torch.nn.functional.rms_norm(values, [64], 1 + norm.weight, 1e-6)

    hidden = target.read(TOKENS[:10], 1).final
    for depth in range(3):
        embeddings = target.embed(torch.tensor(TOKENS[1 : 10 + depth]))
        pairs = torch.cat([normed(embeddings, head.pre_fc_norm_embedding), normed(hidden, head.pre_fc_norm_hidden)], 1)
        hidden = torch.cat([hidden, oracle(inputs_embeds=head.fc(pairs)[None]).last_hidden_state[0, -1:]])
        close(node_logits(head, target, TOKENS[:10], TOKENS[10 : 10 + depth]), target.logits(hidden[-1]))


def test_dflash_is_qwen3_with_the_features_in_its_cache():
    target, dflash = tiny_target(), random_drafter("dflash")
    oracle = AutoModel.from_config(tiny_model("qwen3", vocab_size=VOCAB, rope_parameters={"rope_theta": 1e5}).config)
    oracle.load_state_dict({name: dflash.state_dict().get(name, old) for name, old in oracle.state_dict().items()})
    features = dflash.hidden_norm(dflash.fc(target.read(TOKENS[:10], 1, (0, 1)).taps * dflash.tap_scales))
    x = torch.cat([features, target.embed(torch.tensor([TOKENS[9], 5, 5, 5]))])[None]
    rope = oracle.rotary_emb(x, torch.arange(13)[None])
    everything = torch.ones(1, 1, 13, 13, dtype=torch.bool)
    for layer, mask in zip(oracle.layers, [everything.tril().triu(-5), everything], strict=True):
        layer.input_layernorm.register_forward_hook(lambda _, __, out: torch.cat([features[None], out[:, 9:]], 1))
        x = layer(x, attention_mask=mask, position_embeddings=rope)
    for depth in range(3):
        close(node_logits(dflash, target, TOKENS[:10], [0] * depth), target.logits(oracle.norm(x)[0, 10 + depth]))


@pytest.mark.parametrize("kind", ["mtp", "dflash", "weaver"])
def test_training_and_trees_see_the_same_logits_as_one_path(kind):
    target, drafter = tiny_target("granite"), random_drafter(kind)
    text = target.read(TOKENS, 4, drafter.layers_tapped)
    roots = [9, 1, 7]
    unrolled = drafter.unroll(target, text, torch.tensor(roots), 3, target.head)[-1].logits
    for (row, root), depth in itertools.product(enumerate(roots), range(3)):
        alone = node_logits(drafter, target, TOKENS[: root + 1], TOKENS[root + 1 : root + 1 + depth])
        assert alone.isfinite().sum() == (20 if kind == "weaver" else VOCAB)
        close(unrolled[row, depth][alone.isfinite()], alone[alone.isfinite()])
    expand = drafter.read(target, text)(9)
    for nodes in [[()], [(1,), (2,)], [(2, 1), (3,), (1, 1)]]:
        close(expand(nodes), torch.stack([node_logits(drafter, target, TOKENS[:10], node) for node in nodes]))


@pytest.mark.parametrize("kind", ["mtp", "dflash", "weaver"])
def test_a_saved_drafter_loads_to_within_its_rounding(kind, tmp_path):
    target, drafter = tiny_target(), random_drafter(kind)
    drafter.save(tmp_path)
    before, after = (node_logits(one, target, TOKENS, [3]) for one in (drafter, type(drafter).load(tmp_path)))
    close(after.softmax(0), before.softmax(0), 0.01)


def test_dflash_loads_the_older_config(tmp_path):
    dflash = DFlash(DFlashConfig(SHAPE, VOCAB, 32, (1, 8, 15, 22, 29), 5, 16, ("full_attention",) * 5))
    dflash.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"block_size": 16, "rope_theta": 1e6, "rope_scaling": None, "dflash_config": {"mask_token_id": 5}}
    del config["rope_parameters"], config["layer_types"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert DFlash.load(tmp_path).config == replace(dflash.config, rope_theta=1e6)


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_takes_pytorchs_steps(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone(), start.clone()
    optimisers = [
        muon.Muon([ours], 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.1, weight_decay=muon.WEIGHT_DECAY, momentum=muon.MOMENTUM),
    ]
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_likeliest_is_topk():
    logits = torch.randn(3, 64 * 40, generator=torch.Generator().manual_seed(0))
    assert torch.equal(likeliest(logits, 32)[1], logits.topk(32).indices)


def test_best_first_finds_the_likeliest_nodes():
    marginals = (2 * torch.randn(3, 8, generator=torch.Generator().manual_seed(0))).log_softmax(1)
    nodes = [node for depth in range(4) for node in itertools.product(range(8), repeat=depth)]
    nodes.sort(key=lambda node: -sum(float(marginals[depth, token]) for depth, token in enumerate(node)))

    def expand(parents):
        return marginals[[len(parent) for parent in parents]]

    assert grow(expand, TreeShape.best_first(8), 3) == nodes[:8]
    assert grow(expand, TreeShape.chain(8), 3)[-1] == tuple(marginals.argmax(1).tolist())


class RunnerUp(Drafter):
    """Counts upwards, but slightly prefers to repeat a token."""

    depth_limit, unroll, save = 8, None, None

    def read(self, _, __):
        def logits(token):
            return 9.0 * (torch.arange(VOCAB) == token + 1) + 9.1 * (torch.arange(VOCAB) == token)

        return lambda root: lambda nodes: torch.stack([logits(node[-1] if node else root) for node in nodes])


@pytest.mark.parametrize(("shape", "expected"), [(TreeShape.chain(7), 1), (TreeShape(3), 2), (TreeShape(7), 3)])
def test_tokens_per_pass(shape, expected):
    text = Text(torch.arange(15), 2, None, None)
    assert tokens_per_pass(RunnerUp(), None, [text], shape) == expected


def test_built_in_prompts_are_distinct_and_filled_in():
    prompts = built_in_prompts(3000)
    texts = {messages[0]["content"] for messages in prompts}
    assert len(texts) == 3000
    assert not any("<" in text or "|" in text for text in texts)
    assert built_in_prompts(10) == prompts[:10]


def test_a_prompt_file_as_windows_saves_it(tmp_path):
    asked = [{"role": "user", "content": "Café\u2028?"}]
    lines = [{"prompt": "Café\u2028?"}, {"id": 1, "messages": [*asked, {"role": "assistant", "content": "Oui"}]}]
    text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    (tmp_path / "p").write_bytes(text.encode("utf-8-sig"))
    assert read_prompts(tmp_path / "p") == [asked]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"prompt": "a"}\nHello', "line 2: each line must be one JSON object"),
        (b'{"text": "a"}', 'line 1: expected an object with a string "prompt"'),
        (b'{"prompt": " "}', "no user message"),
        (b'{"messages": [{"role": "user", "content": [1]}]}', 'a string "content"'),
        (b'{"prompt": "\\ud800"}', "line 1: .* surrogates"),
        pytest.param(b"[" * 100000, "line 1: maximum recursion", id="deep"),
        ('{"prompt": "a"}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_prompt_file_is_refused(content, message, tmp_path):
    (tmp_path / "p").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / "p")


@pytest.fixture
def train(tmp_path):
    """Runs the command for a target whose tokens are numbers, and which is sure of its answers and uses few tokens."""
    model = tiny_model("llama", vocab_size=VOCAB, eos_token_id=VOCAB - 1)
    model.lm_head.weight.data *= 8 * (torch.arange(VOCAB) < 12)[:, None]
    model.model.embed_tokens.weight.data *= 20
    model.save_pretrained(tmp_path / "tiny")
    tokenizer = Tokenizer(models.WordLevel({str(token): token for token in range(VOCAB)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path / "tiny")
    (tmp_path / "prompts").write_text("".join(f'{{"prompt": "7 {token}"}}\n' for token in range(20)))
    usual = [tmp_path / "tiny", "--prompts", tmp_path / "prompts", "--held-out", 4, "--max-tokens", 12]
    return lambda out, *more: main([*map(str, [*usual, "--device", "cpu", "--out", tmp_path / out, *more])])


@pytest.mark.parametrize(("kind", "ways"), [("mtp", ["chain", "tree"]), ("dflash", ["chain", "marginals", "weaver"])])
def test_a_trained_drafter_is_accepted_and_handed_to_pull(kind, ways, train, tmp_path, capsys, monkeypatch):
    (tmp_path / "coppice").write_text(f'#!/bin/sh\necho "$@" >"{tmp_path}/arguments"\n')
    (tmp_path / "coppice").chmod(0o700)
    monkeypatch.setenv("COPPICE_BIN", str(tmp_path / "coppice"))
    assert train("out", "--kind", kind, "--epochs", 5) == 0
    figures = json.loads(capsys.readouterr().out)["tokens_per_pass"]
    assert list(figures) == ["untrained", *ways]
    assert figures[ways[-1]] > figures["untrained"] + 0.5
    held_out = (tmp_path / "out" / kind / "held_out.jsonl").read_text().splitlines()
    assert [json.loads(line)["messages"] for line in held_out] == read_prompts(tmp_path / "prompts")[:4]
    expected = f"pull {tmp_path}/out/{kind} --target {tmp_path}/tiny --name tiny-{kind}\n"
    assert (tmp_path / "arguments").read_text() == expected


def test_the_softmax_always_has_the_mask_token(train, tmp_path, monkeypatch):
    heads, sampled_head = [], fitting.SampledHead
    monkeypatch.setattr("training.loss.EXACT_ROWS", 12)
    monkeypatch.setattr(fitting, "SampledHead", lambda *given: heads.append(sampled_head(*given)) or heads[-1])
    assert train("out", "--kind", "dflash", "--epochs", 1, "--no-install") == 0
    mask = DFlash.load(tmp_path / "out" / "dflash").config.mask_token_id
    assert heads and all(head.places[mask] >= 0 for head in heads)


def test_a_stopped_run_goes_on_to_the_same_weights(train, tmp_path, capsys, monkeypatch):
    assert train("whole", "--no-install") == 0
    steps, sampled_head = [], fitting.SampledHead

    def stop_at_the_third_step(*arguments):
        steps.append(None)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return sampled_head(*arguments)

    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fitting, "SampledHead", stop_at_the_third_step)
    assert train("broken", "--no-install") == 130
    assert train("broken", "--no-install", "--epochs", 3) == 1
    assert "a run with other settings (epochs)" in capsys.readouterr().err
    assert train("broken", "--no-install") == 0
    assert len(steps) == 4 + 1
    close(*(load_file(tmp_path / out / "mtp" / "model.safetensors") for out in ("whole", "broken")), 0)


def test_bad_input_is_named(train, tmp_path, capsys):
    (tmp_path / "taken" / "mtp").mkdir(parents=True)
    (tmp_path / "taken" / "mtp" / "config.json").write_text("{}")
    for arguments, message in [
        (["out", "--answers", 17], "20 distinct prompts, too few"),
        (["out", "--prompts", tmp_path / "absent"], "absent"),
        (["out", "--max-tokens", 1], "nothing to learn from"),
        (["taken"], "holds other files"),
    ]:
        assert train(*arguments) == 1
        assert message in capsys.readouterr().err
    (tmp_path / "tiny" / "model.safetensors").write_bytes(b"cut")
    assert train("out") == 1
    assert "cannot load" in capsys.readouterr().err
