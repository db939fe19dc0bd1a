"""What the tests of the importers share: checkpoints to convert, and views of an imported model."""

import io
import json
import subprocess

import numpy as np
from logits import installed_divergences, installed_logits, logits_of
from tiny_checkpoints import tiny_model
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

VOCAB = 320
IDS = np.random.default_rng(0).integers(VOCAB, size=40).tolist()  # More than a sliding window holds.
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>"]


def small_tokenizer(byte_level):
    """Converters take seconds over a real vocabulary."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet()) if byte_level else [f"<0x{n:02X}>" for n in range(256)]
    tokens = list(dict.fromkeys([*SPECIAL, *alphabet, "a", "b", "ab", "▁"]))
    tokens += [f"spare{n}" for n in range(len(tokens), VOCAB)]
    vocabulary = {token: n for n, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("a", "b")], byte_fallback=not byte_level))
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def save_checkpoint(family, folder, **changes):
    """Saves a tiny model with a small tokenizer, and returns its logits for IDS."""
    model = tiny_model(family, vocab_size=VOCAB, **changes)
    for values in model.state_dict().values():
        values.copy_(values.bfloat16())  # As in a real checkpoint, and so f16 adds no error of its own.
    model.save_pretrained(folder, save_original_format=family != "qwen3_5_moe")  # Its experts are published fused.
    small_tokenizer(byte_level=not family.startswith("gemma4")).save(str(folder / "tokenizer.json"))
    settings = {f"{token.strip('<>')}_token": token for token in SPECIAL}
    settings["tokenizer_class"] = "GPT2Tokenizer" if family == "phi3" else "TokenizersBackend"  # The converter asks.
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return logits_of(model, IDS)


class Imported:
    """Pulls a source, and looks inside the result."""

    def __init__(self, cli, source, name, *options):
        self.cli, self.name = cli, name
        self.messages = cli("pull", source, "--name", name, *options).stderr
        self.path = cli.json("show", name)["path"]

    def tensors(self):
        """{name: (encoding, values)}"""
        probe = [self.cli.program.with_name("probe_matrices"), self.path]
        stream, tensors = io.BytesIO(subprocess.run(probe, capture_output=True, check=True).stdout), {}
        while line := stream.readline():
            name, encoding, rows, cols = line.decode().split()
            values = np.frombuffer(stream.read(4 * int(rows) * int(cols)), np.float32)
            tensors[name] = (encoding, values.reshape(int(rows), int(cols)))
        return tensors

    def logits(self):
        return installed_logits(self.cli, self.name, IDS)

    def divergences(self, expected):
        return installed_divergences(self.cli, self.name, IDS, expected)

    def worst_error(self, other):
        """The largest relative distance between one of our tensors and the other model's."""
        ours, theirs = self.tensors(), other.tensors()
        assert ours.keys() == theirs.keys()
        return max(
            np.linalg.norm(ours[name][1] - values) / np.linalg.norm(values) for name, (_, values) in theirs.items()
        )


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
