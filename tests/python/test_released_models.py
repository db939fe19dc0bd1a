"""Packed models of format 1, as Coppice 0.1 wrote them, still open whole. Never write these files again.

They came from random weights and the small tokenizers of imports.py: a Llama, and a Gemma 4 mixture of experts whose
tokenizer adds no start token.
"""

import shutil
import struct
from pathlib import Path

import pytest

TEXT = "ab ba é"
# The ids of "<bos>" and TEXT, and the reply that 0.1 gave to them.
RECORDED = {
    "dense": ([2, 260, 224, 69, 68, 224, 131, 106], [130, 140, 295, 301, 175, 40, 158, 62]),
    "mixture": ([2, 262, 263, 261, 260, 263, 199, 173], [247, 74, 219, 125, 174, 77, 91, 115]),
}
GREEDY = ["--raw", "--temperature", 0, "--repetition-penalty", 100, "--max-tokens", 8, "--ignore-eos"]


@pytest.fixture
def models(cli):
    return shutil.copytree(Path(__file__).with_name("released"), cli.home / "models")


@pytest.mark.parametrize("name", RECORDED)
def test_they_give_the_same_reply(cli, models, name):
    cli("verify", name)
    reply = cli.json("run", name, "<bos>" + TEXT, *GREEDY, "--device", "reference")
    assert (reply["prompt_tokens"], reply["tokens"]) == RECORDED[name]


def test_gemma_alone_gains_a_start_token(cli, models, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    for name, first in [("mixture", 0), ("dense", 1)]:
        prompt = RECORDED[name][0][first:]
        assert cli.json("run", name, TEXT, *GREEDY)["prompt_tokens"] == prompt
        assert cli.json("eval", name, "--text", tmp_path / "text")["tokens"] == len(prompt) - 1


def test_a_model_keeps_the_file_name_that_it_was_stored_with(cli, models):
    stored = (models / "dense.coppice").rename(models / "Owner%2FTiny-1B:q8.coppice")
    name = "Owner/Tiny-1B:q8"
    assert name in cli("list").stdout
    cli("verify", name)
    assert "no model named" in cli.error("verify", "owner/other:q8")
    cli("rm", name)
    assert not stored.exists()


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("dense", "layers.0.mixer.value"),
        ("dense", "norm"),
        ("dense", "tokenizer"),
        ("mixture", "layers.0.ffn.experts.2.down"),
    ],
)
def test_a_wrong_bit_is_an_error(cli, models, name, entry):
    path = models / f"{name}.coppice"
    data = bytearray(path.read_bytes())
    record = bytes([len(entry)]) + entry.encode()
    (offset,) = struct.unpack_from("<Q", data, data.index(record) + len(record))
    data[offset + 3] ^= 8
    path.write_bytes(data)
    assert f"{path} is damaged: the checksum of {entry} " in cli.error("run", name, TEXT, *GREEDY)
