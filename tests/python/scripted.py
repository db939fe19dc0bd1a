"""Installs tiny models that say given pieces of text in order, whatever they are asked."""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from serving import Server
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

END = "<|im_end|>"
# Shows all that a conversation can hold, and lets the model open its own thought.
TEMPLATE = """{# <tool_call> #}{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
{{ '<think></think>\\n' if enable_thinking is false }}"""


def spelling(piece):
    """How a byte-level vocabulary writes some text or bytes."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    stand_ins = iter(letters[letters.index("\u0100") :])
    table = [chr(byte) if chr(byte) in letters else next(stand_ins) for byte in range(256)]
    return "".join(table[byte] for byte in (piece.encode() if isinstance(piece, str) else piece))


def make_tokenizer(pieces, special):
    markers = [END, "<|im_start|>", *special]
    words = [spelling(bytes([byte])) for byte in range(256)] + [spelling(piece) for piece in [*markers, *pieces]]
    tokenizer = Tokenizer(models.BPE({word: index for index, word in enumerate(dict.fromkeys(words))}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(marker, normalized=False) for marker in markers])
    return tokenizer


def make_weights(script, vocab, width):
    """The layer does nothing. A token's embedding says how much of the script is done, and the head what comes next."""
    embedding, head = np.zeros((2, vocab, width), np.float32)
    done = np.zeros(vocab, int)
    done[script[:-1]] = range(1, len(script))
    embedding[range(vocab), done] = 1
    head[list(b'"}])>'), :] = np.linspace(1, 0.5, 5)[:, None]
    for said in range(len(script)):
        head[script[said:], said] = np.linspace(12, 3, len(script))[: len(script) - said]
    tensors = {"model.embed_tokens": embedding, "lm_head": head, "model.norm": np.ones(width, np.float32)}
    for name in ["input_layernorm", "post_attention_layernorm"]:
        tensors[f"model.layers.0.{name}"] = np.ones(width, np.float32)
    for name in [*(f"self_attn.{letter}" for letter in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
        tensors[f"model.layers.0.{name}_proj"] = np.zeros((width, width), np.float32)
    return {f"{name}.weight": values for name, values in tensors.items()}


def install_scripted(cli, name, pieces, template=TEMPLATE, special=("<think>", "</think>"), context=8192):
    """Installs a model that says `pieces`, which are distinct texts or bytes, and stops. Returns their token ids.

    Each piece is one token. Prompts are read a byte at a time but for the `special` markers, which may be pieces too.
    If a grammar forbids a piece, the model takes the first later one that is allowed, then the end of its turn, then a
    closing quote or bracket. After any token that is no piece, it starts again.
    """
    tokenizer = make_tokenizer(pieces, special)
    script = [tokenizer.token_to_id(spelling(piece)) for piece in [*pieces, END]]
    assert len(set(script)) == len(script), "the pieces must differ"
    vocab, width = (-(-size // 64) * 64 for size in (tokenizer.get_vocab_size(), len(script)))
    config = {
        "model_type": "llama",
        "vocab_size": vocab,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": width // 64,
        "num_key_value_heads": width // 64,
        "max_position_embeddings": context,
        "tie_word_embeddings": False,
        "eos_token_id": script[-1],
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        tokenizer.save(str(folder / "tokenizer.json"))
        safetensors.numpy.save_file(make_weights(script, vocab, width), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": END, "bos_token": "<|im_start|>"}))
        (folder / "chat_template.jinja").write_text(template)
        cli("pull", folder, "--name", name, "--quant", "f16")
    return script[:-1]


def serve_scripts(cli, scripts):
    """A server of one scripted model for each name in `scripts`."""
    for name, pieces in scripts.items():
        install_scripted(cli, name, pieces, context=1024)
    return Server(cli)
