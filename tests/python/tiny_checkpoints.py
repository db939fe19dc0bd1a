"""A small checkpoint of each family, with the real one's structure and every parameter random."""

import copy
import shutil

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

VOCAB = 49152  # SmolLM2's, whose tokenizer they borrow.
WINDOW = 24

PLAIN = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
QWEN3_5 = {
    **PLAIN,
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [2, 1, 1],
    },
}
QWEN3_5_MOE = {**QWEN3_5, **EXPERTS, "shared_expert_intermediate_size": 64}
GEMMA4 = {
    **PLAIN,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
    "sliding_window": WINDOW,
    "head_dim": 16,
    "global_head_dim": 32,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 6.0,
}
GEMMA4_MOE = {**GEMMA4, "enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 64}
GEMMA4_SMALL = {
    **GEMMA4,
    "num_hidden_layers": 5,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "sliding_attention", "full_attention"],
    "attention_k_eq_v": False,
    "num_global_key_value_heads": None,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 32,
}
LFM2 = {**PLAIN, "num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
GRANITE = {
    **PLAIN,
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
}
GEMMA3 = {
    **PLAIN,
    "num_hidden_layers": 6,
    "sliding_window": WINDOW,
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "linear", "rope_theta": 1e3, "factor": 8.0},
    },
}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 16.0, "original_max_position_embeddings": 32}
MINISTRAL3 = {
    **PLAIN,
    "head_dim": 32,
    "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5},
}
PHI3 = {
    **PLAIN,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "original_max_position_embeddings": 128,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 100.0,
        "partial_rotary_factor": 0.75,
        "short_factor": [1.0, 1.1, 1.3, 1.5, 1.8, 2.0],
        "long_factor": [1.2, 2.0, 3.0, 5.0, 8.0, 9.0],
    },
}
GPT_OSS = {
    **PLAIN,
    "head_dim": 32,
    "sliding_window": WINDOW,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "rope_parameters": {**YARN, "truncate": False},
}
SMOLLM3 = {**PLAIN, "num_hidden_layers": 4, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}

# By name: the model type, and its settings.
FAMILIES = {
    "llama": ("llama", PLAIN),
    "mistral": ("mistral", {**PLAIN, "sliding_window": WINDOW}),
    "qwen2": ("qwen2", {**PLAIN, "use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}),
    "qwen3": ("qwen3", {**PLAIN, "head_dim": 32, "tie_word_embeddings": True}),
    "qwen3_moe": ("qwen3_moe", {**PLAIN, **EXPERTS, "head_dim": 32, "norm_topk_prob": True}),
    "qwen3_5": ("qwen3_5_text", QWEN3_5),
    "qwen3_5_moe": ("qwen3_5_moe_text", {**QWEN3_5_MOE, "linear_num_value_heads": 6}),
    "gemma4": ("gemma4_text", GEMMA4),
    "gemma4_moe": ("gemma4_text", GEMMA4_MOE),
    "gemma4_small": ("gemma4_text", GEMMA4_SMALL),
    "lfm2": ("lfm2", {**LFM2, "block_multiple_of": 64}),
    "lfm2_moe": ("lfm2_moe", {**LFM2, **EXPERTS, "num_dense_layers": 1, "routed_scaling_factor": 1.5}),
    "granite": ("granite", GRANITE),
    "granite_moe": ("granitemoe", {**GRANITE, "num_local_experts": 6, "num_experts_per_tok": 2}),
    "smollm3": ("smollm3", SMOLLM3),
    "gemma3": ("gemma3_text", GEMMA3),
    "ministral3": ("ministral3", MINISTRAL3),
    "phi3": ("phi3", PHI3),
    "gpt_oss": ("gpt_oss", GPT_OSS),
}
# These are published only inside a multimodal checkpoint.
WRAPPED = {"gemma4_unified": ("gemma4_unified_text", {**GEMMA4, "use_bidirectional_attention": "vision"})}

VISION = {"hidden_size": 16, "intermediate_size": 16}
VISION_TOWERS = {
    "qwen3_5": {**VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 64, "num_position_embeddings": 16},
    "gemma4": {**VISION, "num_hidden_layers": 1, "head_dim": 8, "position_embedding_size": 16},
    "gemma4_unified": {"patch_size": 2, "mm_embed_dim": 16, "mm_posemb_size": 4, "output_proj_dims": 16},
    "gemma3": {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 2},
    "mistral3": {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8, "image_size": 32},
}


def randomise(model, *, norms_add_one=False):
    """Leaves no norm, scalar or router scale at a neutral value, where it would hide a fault."""
    torch.manual_seed(1)
    for name, values in model.state_dict().items():
        if not values.is_floating_point():
            continue
        is_scale = "norm" in name or "scale" in name or "scalar" in name
        spread = 0.2 if is_scale or values.ndim < 2 else values.shape[-1] ** -0.5
        values.normal_(
            mean=1.0 if is_scale and not norms_add_one else 0.0, std=2 * spread if "embed_tokens" in name else spread
        )


def tiny_model(name, *, multimodal=False, **changes):
    model_type, settings = copy.deepcopy((FAMILIES | WRAPPED)[name])  # Configs write into their RoPE settings.
    settings = {"vocab_size": VOCAB, "max_position_embeddings": 512, **settings, **copy.deepcopy(changes)}
    if settings.get("hidden_size_per_layer_input"):
        settings["vocab_size_per_layer_input"] = settings["vocab_size"]
    if multimodal:
        wrapper = "mistral3" if "stral" in name else model_type.removesuffix("_text")
        tower = dict(VISION_TOWERS[wrapper.removesuffix("_moe")])
        tie = {key: value for key, value in changes.items() if key == "tie_word_embeddings"}
        text = {**settings, "model_type": model_type}
        config = AutoConfig.for_model(wrapper, text_config=text, vision_config=tower, **tie)
        model = AutoModelForImageTextToText.from_config(config)
    else:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **settings))
    randomise(model, norms_add_one=model.config.model_type.startswith("gemma3"))
    return model.eval()


def save_tiny(model, folder, smollm2_folder):
    model.save_pretrained(folder)
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(smollm2_folder / file, folder)
    return folder
