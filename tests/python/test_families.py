"""Each family's maths, judged by transformers on small random checkpoints."""

import pytest
import torch
from logits import divergences, logits_of
from tiny_checkpoints import FAMILIES, VOCAB, WINDOW, save_tiny, tiny_model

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
