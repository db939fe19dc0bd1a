"""The model's maths, judged by transformers."""

import shutil

import pytest
import torch
from logits import divergences, installed_divergences, reference_logits
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

TEXT = (
    "A coppice is a wood whose trees are cut back to the stump every few years, so that they send up many straight "
    "shoots. Hazel is cut after seven years, and oak after fifty.\n\ndef cycle(tree):\n    return {'hazel': 7, "
    "'oak': 50}[tree]\n\nIf a wood of 84 acres is cut in 7 equal parts, each part has 84 / 7 = 12 acres. Très bien!"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def test_smollm2_matches_at_each_width(cli, smollm2_folder):
    ids = AutoTokenizer.from_pretrained(smollm2_folder).encode(TEXT)
    assert len(ids) > 64
    expected = reference_logits(smollm2_folder, ids)
    assert divergences(cli, smollm2_folder, "f16", ids, expected).max() < 1e-4
    assert divergences(cli, smollm2_folder, "q8", ids, expected).mean() < 0.01
    assert divergences(cli, smollm2_folder, "q4", ids, expected).mean() < 0.25


def test_real_granite_matches(granite, granite_folder):
    ids = AutoTokenizer.from_pretrained(granite_folder).encode(TEXT)
    assert installed_divergences(granite, "granite", ids, reference_logits(granite_folder, ids)).mean() < 1e-4


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        (torch.float32, {"num_key_value_heads": 2, "rope_parameters": LLAMA3_ROPE}),
        (torch.bfloat16, {"head_dim": 24, "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        (torch.float16, {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 1e4}}),
    ],
)
def test_a_sharded_random_llama_matches(cli, smollm2_folder, tmp_path, dtype, settings):
    torch.manual_seed(1)
    sizes = {"hidden_size": 96, "intermediate_size": 150, "num_hidden_layers": 3, "num_attention_heads": 6}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=49152, max_position_embeddings=512, **sizes, **settings))
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=1.0 if "norm" in name else 0.0, std=0.15)
    model.to(dtype).save_pretrained(tmp_path, max_shard_size="2MB")
    shutil.copy(smollm2_folder / "tokenizer.json", tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()

    ids = torch.randint(49152, (150,)).tolist()
    expected = reference_logits(tmp_path, ids)
    assert divergences(cli, tmp_path, "f16", ids, expected).max() < 1e-4
    assert divergences(cli, tmp_path, "f16", ids[:70], expected[:70], "reference").max() < 1e-4
