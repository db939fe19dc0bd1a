"""Tiny models that recite a script."""

import json

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH = 320
THOUGHT, ANSWER = "Two and two.", "Four."


def write_reciter(folder, template, script, model_type="llama", special=(), **files):
    """A model whose layer does nothing, and whose head follows each token with the script's next.

    Where that is a tuple, each word is a little less likely than the one before, so a presence penalty of 2 makes the
    model take them in turn.
    """
    choices = {before: after if isinstance(after, tuple) else (after,) for before, after in script.items()}
    words = [word for after in choices.values() for word in after]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: index for index, character in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|endoftext|>", "<think>", "</think>", *special])
    tokenizer.add_tokens([THOUGHT, ANSWER, *(word for word in words if tokenizer.token_to_id(word) is None)])
    tokenizer.save(str(folder / "tokenizer.json"))

    head = np.zeros((WIDTH, WIDTH), np.float32)
    for before, after in choices.items():
        for rank, word in enumerate(after):
            head[tokenizer.token_to_id(word), tokenizer.token_to_id(before)] = 2 - 0.03 * rank
    square = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ["gate", "up", "down"]]
    layer = {name: np.zeros_like(head) for name in square}
    layer |= {name: np.ones(WIDTH, np.float32) for name in ["input_layernorm", "post_attention_layernorm"]}
    if model_type == "qwen3":
        layer |= {f"self_attn.{name}_norm": np.ones(64, np.float32) for name in "qk"}
    tensors = {f"model.layers.0.{name}": values for name, values in layer.items()}
    tensors |= {"model.embed_tokens": np.eye(WIDTH, dtype=np.float32), "lm_head": head}
    tensors["model.norm"] = np.ones(WIDTH, np.float32)
    safetensors.numpy.save_file({f"{name}.weight": x for name, x in tensors.items()}, folder / "model.safetensors")

    config = dict.fromkeys(["vocab_size", "hidden_size", "intermediate_size"], WIDTH)
    config |= {"model_type": model_type, "num_hidden_layers": 1, "num_attention_heads": 5, "head_dim": 64}
    config |= {"num_key_value_heads": 5, "max_position_embeddings": 2048, "tie_word_embeddings": False}
    for name, content in {"config": config, **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "chat_template.jinja").write_text(template.replace("KEY", "reasoning_content"))
    return tokenizer
