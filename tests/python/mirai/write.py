"""Has lalamo write checkpoints in Mirai's schemes, each with lalamo's own logits in expected.npz.

It runs by hand, in an environment of Python 3.12 with lalamo and, except where noted, "tokenizers<1":

    python write.py qwen3_5_m OUT         # lalamo 0.17.0: random weights, with a speculator
    python write.py lfm2_l OUT            # lalamo 0.17.0 with tokenizers 1.0, which has a new format: random weights
    python write.py llama_0_16 OUT        # lalamo 0.16.0: random weights
    python write.py smollm2_m OUT FOLDER  # lalamo 0.17.0: the real SmolLM2 in FOLDER; smollm2_l likewise
"""

import dataclasses
import json
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from lalamo.compressed.hybrid import HybridSpec
from lalamo.compressed.hybrid import IncoherenceProcessingMode as Sides
from lalamo.compressed.int import IntSpec
from lalamo.initializer import RandomInitializer
from lalamo.model_import.common import import_model
from lalamo.model_import.model_configs.huggingface import dflash, lfm2, llama, qwen3_5, weaver
from lalamo.model_import.model_spec import LanguageModelSpec
from lalamo.model_import.origins import LocalOrigin
from lalamo.models.chat_codec import ChatCodecConfig
from lalamo.models.language_model import GenerationConfig, LanguageModel, LanguageModelConfig
from lalamo.models.speculator import SpeculatorModel, SpeculatorModelConfig
from lalamo.module import Keychain
from lalamo.modules.decoder import DecoderForwardPassConfig
from lalamo.modules.speculators.dflash import DFlashSpeculatorConfig
from lalamo.utils.sharding import ShardingConfig
from lalamo.utils.surgery import map_nodes_of_type
from lalamo.weight_matrix import Layout, WeightMatrix
from tokenizers import Tokenizer

VOCAB = 320
IDS = np.random.default_rng(0).integers(VOCAB, size=40)  # As in imports.py.
ROOTS = (19, 20, 28)  # Some of those from which probe_drafts drafts,
PATHS = ((), (7,), (8,), (8, 9))  # and the nodes that it gives Weaver.
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}<assistant>"
SIZES = {
    "vocab_size": VOCAB,
    "hidden_size": 64,
    "intermediate_size": 128,
    "max_position_embeddings": 512,
    "attention_bias": False,
    "rms_norm_eps": 1e-6,
}
SHARDING = ShardingConfig.replicated()
jax.set_mesh(SHARDING.mesh)
KEYCHAIN = Keychain.init(0, sharding_config=SHARDING)
EXACTLY = DecoderForwardPassConfig.for_tracer_tests()


def foreign(kind, **settings):
    """One of lalamo's views of a transformers config. What it never reads is left as None."""
    return kind(**{field.name: settings.get(field.name) for field in dataclasses.fields(kind)})


def randomised(init):
    """Leaves no vector at a neutral value, where it would hide a fault."""
    draw = np.random.default_rng(1)

    def shake(values):
        if not eqx.is_inexact_array(values):
            return values
        noise = draw.normal(size=values.shape)
        drawn = np.asarray(values, float) + 0.2 * noise if values.ndim == 1 else noise / values.shape[-1] ** 0.5
        return jax.device_put(jnp.asarray(drawn, values.dtype), values.sharding)

    return jax.tree.map(shake, init(RandomInitializer(jnp.bfloat16, SHARDING, key=jax.random.key(0))))


def byte_tokenizer():
    visible = [chr(byte) for byte in (*range(33, 127), *range(161, 173), *range(174, 256))]
    tokens = ["<eos>", *visible, *(chr(256 + n) for n in range(256 - len(visible)))]
    tokens += ["ab", "Ġab", "bĠ"]  # The last must never form, since a space starts a word.
    tokens += [f"spare{n}" for n in range(len(tokens), VOCAB)]
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    settings = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": "<eos>", "special": True, **plain}],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<eos>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
            "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<eos>": {"id": "<eos>", "ids": [0], "tokens": ["<eos>"]}},
        },
        "model": {
            "type": "BPE",
            "vocab": {token: n for n, token in enumerate(tokens)},
            "merges": [["b", "Ġ"], ["a", "b"], ["Ġ", "ab"]],
        },
    }
    return Tokenizer.from_str(json.dumps(settings))


def random_model(config, **codec):
    whole = LanguageModelConfig(
        token_codec_config=ChatCodecConfig(TEMPLATE, None, "system", "user", "assistant", "<eos>", None, **codec),
        decoder_config=config.to_decoder_config({}),
        generation_config=GenerationConfig(stop_token_ids=(5,), temperature=0.6, top_k=30, banned_tokens=(6,)),
    )
    return randomised(lambda initializer: whole.init(byte_tokenizer(), initializer))


def quantised(model, bits, group, head=Sides.INPUT):
    """M is 4 bits with zero points, and L is 8 without. Mirai rotates a head on one side only."""

    def compress(matrix):
        layout = matrix.spec.layout
        sides = Sides.OUTPUT if layout == Layout.INPUT_OUTPUT else Sides.INPUT_OUTPUT
        if sides == Sides.INPUT_OUTPUT and matrix.shape[0] == VOCAB:
            sides = head
        spec = HybridSpec(IntSpec(bits, group, bits == 8, layout), None, 32, sides)
        return spec.compress(
            matrix.decompress(), key=jax.random.key(0), sharding_config=SHARDING, is_sharded=matrix.is_sharded
        )

    return map_nodes_of_type(WeightMatrix, compress, model)


def batched(values):
    values = jnp.asarray(values)[None]
    return jax.device_put(values, SHARDING.make_sharding((None,) * values.ndim))


def save_with_logits(model, out, ids=IDS):
    """The logits come from the saved file, in f32. `rounding` is their mean KL from those of lalamo's usual BF16."""
    model.save(out)
    decoder = LanguageModel.load(out, SHARDING, jnp.float32).decoder
    result = decoder(
        batched(ids),
        batched(np.arange(len(ids))),
        return_activation_trace=True,
        forward_pass_config=EXACTLY,
        keychain=KEYCHAIN,
    )
    rounded = LanguageModel.load(out, SHARDING).decoder(batched(ids), batched(np.arange(len(ids))), keychain=KEYCHAIN)
    exact, usual = (jax.nn.log_softmax(one.logits[0].astype(jnp.float32)) for one in (result, rounded))
    rounding = (jnp.exp(exact) * (exact - usual)).sum(-1).mean()
    np.savez(out / "expected.npz", ids=ids, logits=result.logits[0], rounding=rounding)
    return decoder, result.activation_trace


def drafts_from(root, speculator, decoder, trace):
    """DFlash's marginals, and Weaver's logits after each of PATHS."""
    draft, woven, passes = speculator.draft_model, speculator.weaver, EXACTLY.transformer_forward_pass_config
    table, head = decoder.embedding.embedding_matrix.decompress().T, decoder.embedding.readout_matrix.decompress()
    taps = jnp.concatenate([trace.layer_results[i].outputs[:, :root] for i in draft.config.target_layer_ids], -1)
    state = draft.empty_state(1, len(IDS), jnp.float32)
    state = draft.append_state(state, taps, batched(np.arange(root)), batched(root), passes, keychain=KEYCHAIN)
    block = [IDS[root]] + [draft.config.mask_token_id] * (draft.config.block_size - 1)
    proposals = draft(batched(np.asarray(table)[block]), state, batched(root - 1), passes, keychain=KEYCHAIN)[:, 1:]
    marginals = np.asarray(proposals[0]) @ np.asarray(head).T

    depth = woven.config.max_depth
    prefix = woven.prompt_prefix(trace.output_norm[:, root - 1], proposals[:, :depth], keychain=KEYCHAIN)
    corrected = []
    for path in PATHS:
        keys, values = (np.zeros_like(prefix.keys[:, :, :depth]) for _ in range(2))
        for level, token in enumerate([IDS[root], *path]):
            node = batched(token), batched(np.arange(VOCAB)), batched(marginals[level])
            above = batched(level), keys, values, batched(np.arange(depth) < level)
            logits, *own = woven.step(head, table, *node, prefix.keys, prefix.values, *above, keychain=KEYCHAIN)
            keys[:, :, level], values[:, :, level] = own
        corrected.append(logits[0])
    return {f"marginal_{root}": marginals, f"model_{root}": np.stack(corrected)}


def qwen3_5_m(out):
    config = foreign(
        qwen3_5.HFQwen35Config,
        **SIZES,
        model_type="qwen3_5",
        layer_types=["linear_attention", "full_attention", "linear_attention"],
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        rope_parameters=qwen3_5.Qwen35RopeParameters(1e4, 0.25),
        linear_conv_kernel_dim=4,
        linear_num_key_heads=2,
        linear_key_head_dim=16,
        linear_num_value_heads=16,  # As in the 0.8B, the two gates' rows are rotated together.
        linear_value_head_dim=8,
    )
    decoder, trace = save_with_logits(quantised(random_model(config), 4, 32), out)
    draft = foreign(
        dflash.HFDFlashConfig,
        **SIZES,
        architectures=("DFlashDraftModel",),
        num_hidden_layers=2,
        layer_types=("sliding_attention", "full_attention"),
        use_sliding_window=True,
        sliding_window=9,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        rope_theta=1e3,
        block_size=6,
        num_target_layers=3,
        dflash_config=dflash.HFDFlashInnerConfig(11, (0, 1)),
    )
    woven = weaver.HFWeaverConfig(64, 64, 64, 1, 2, 64, max_depth=4, candidate_pool_size=50, rope_base=100.0)
    both = SpeculatorModelConfig(DFlashSpeculatorConfig(draft.to_dflash_draft_config(), woven.to_weaver_config()))
    quantised(randomised(both.init), 4, 64).save(out / "speculator")
    speculator = SpeculatorModel.load(out / "speculator", SHARDING, jnp.float32).speculator
    drafts = {name: row for root in ROOTS for name, row in drafts_from(root, speculator, decoder, trace).items()}
    np.savez(out / "speculator" / "expected.npz", **drafts)


def lfm2_l(out):
    config = foreign(
        lfm2.HFLFM2Config,
        **SIZES | {"hidden_size": 96},  # A block and a half.
        layer_types=["conv", "full_attention"],
        num_attention_heads=3,
        num_heads=3,
        num_key_value_heads=1,
        rope_theta=1e4,
        block_norm_eps=1e-5,
        norm_eps=1e-5,
        conv_L_cache=3,
        conv_bias=False,
        tie_embedding=True,
    )
    save_with_logits(quantised(random_model(config, default_system_prompt='Say "é".\n'), 8, 32), out)


def llama_0_16(out):
    """Its keys and values share one block of rotated rows, and its head is rotated on both sides."""
    config = foreign(
        llama.HFLlamaConfig,
        **SIZES | {"attention_bias": True},
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=1,
        mlp_bias=True,
        rope_theta=100.0,
        rope_scaling=llama.LlamaRopeScalingConfig(8.0, 4.0, 1.0, 32, "llama3"),
    )
    save_with_logits(quantised(random_model(config), 4, 64, head=Sides.INPUT_OUTPUT), out)


def smollm2(bits, out, folder):
    origin = LocalOrigin(root=folder, weight_files=("model.safetensors",))
    spec = LanguageModelSpec("HuggingFace", "SmolLM2", "SmolLM2", "135M", origin, llama.HFLlamaConfig)
    model = import_model(spec, sharding_config=SHARDING, dtype=jnp.bfloat16).model
    text = (Path(__file__).parents[3] / "src/calibration/sample_text.txt").read_text()
    save_with_logits(quantised(model, bits, 32), out, np.array(model.token_codec.tokenizer.encode(text).ids[:512]))


if __name__ == "__main__":
    writers = {
        "qwen3_5_m": qwen3_5_m,
        "lfm2_l": lfm2_l,
        "llama_0_16": llama_0_16,
        "smollm2_m": lambda *paths: smollm2(4, *paths),
        "smollm2_l": lambda *paths: smollm2(8, *paths),
    }
    writers[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
