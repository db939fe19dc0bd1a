"""Token ids and decoded text against Hugging Face's `tokenizers`."""

import json
import random
import subprocess

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

PUBLISHED = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
TAIL = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3_SPLIT = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}" + TAIL
QWEN_SPLIT = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}" + TAIL

FRAGMENTS = [
    *"the quick brown fox Coppice HTTPServer snake_case it's WE'LL don't I'd 1 22 333 4444 3.14159".split(),
    *"= == -> ... !? (x) {} [i] <s> </s> <|im_end|> <|end_of_text|> <think> left right word <0x41> ▁ Ġ".split(),
    *"naïve cafe\u0301 A\u030a \u212b q\u0307\u0323 \u0958 \u1112\u1161\u11ab 한국어 日本語 か\u3099 Привет".split(),
    *"مرحبا हिन्दी ภาษาไทย ٣٤ ² ½ Ⅷ 🦊 👩\u200d🔬 \U0001d400 ſ İ \ufeff \ufffd \U0010ffff".split(),
    *[" "] * 25,
    *["  ", "    ", "\n", "\n\n", "\r\n", "\t", "\x00", "\x04", "\x0b", "\x1c", "\x7f", "\x85", "\xa0", "\xad"],
    *["\u180e", "\u2003", "\u200b", "\u2028", "\u3000"],
]


def random_texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 30))) for _ in range(count)]


TEXTS = ["", *FRAGMENTS, *random_texts(seed=1, count=400)]


def train(*, alphabet=(), extra_tokens=(), normalizer=None, pre_tokenizer=None, decoder=None, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoder
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=list(alphabet),
        limit_alphabet=len(alphabet) or 70,  # Leaves characters for the fallbacks.
        show_progress=False,
    )
    tokenizer.train_from_iterator(random_texts(seed=2, count=300), trainer)
    document = json.loads(tokenizer.to_str())
    vocabulary = document["model"]["vocab"]
    for token in extra_tokens:
        vocabulary.setdefault(token, len(vocabulary))
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.post_processor = processors.Sequence(
        [
            processors.ByteLevel(),
            processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]),
        ]
    )
    return tokenizer


def byte_level(*steps, add_prefix_space=False, **options):
    last = pre.ByteLevel(add_prefix_space=add_prefix_space, use_regex=not steps)
    return train(
        alphabet=pre.ByteLevel.alphabet(),
        pre_tokenizer=pre.Sequence([*steps, last]),
        decoder=decoders.ByteLevel(),
        **options,
    )


def sentencepiece(**options):
    return train(
        extra_tokens=[f"<0x{byte:02X}>" for byte in range(256)],
        decoder=decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]),
        byte_fallback=True,
        unk_token="<unk>",
        fuse_unk=True,
        **options,
    )


def with_added_tokens(tokenizer, normalized):
    tokenizer.add_tokens(
        [
            AddedToken("<think>", normalized=normalized),
            AddedToken("<|im_end|>", normalized=normalized, special=True, lstrip=True, rstrip=True),
            AddedToken("left", normalized=normalized, lstrip=True),
            AddedToken("right", normalized=normalized, rstrip=True),
            AddedToken("word", normalized=normalized, single_word=True),
            AddedToken("=", normalized=normalized),
            AddedToken("===", normalized=normalized),
        ]
    )
    return tokenizer


def llama2():
    return sentencepiece(normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]))


def qwen():
    return byte_level(pre.Split(Regex(QWEN_SPLIT), "isolated"), normalizer=normalizers.NFC())


def gemma():
    return sentencepiece(normalizer=normalizers.Replace(" ", "▁"), pre_tokenizer=pre.Split(" ", "merged_with_previous"))


STYLES = {
    "llama2": llama2,
    "llama3": lambda: byte_level(
        pre.Split(Regex(LLAMA3_SPLIT), "isolated"), ignore_merges=True, extra_tokens=["ĠWE", "Coppice", "444"]
    ),
    "qwen": qwen,
    "gemma": gemma,
    "mistral": lambda: sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)),
    "metaspace-always": lambda: sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme="always")),
    "metaspace-never": lambda: sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme="never")),
    "prefix-space": lambda: byte_level(add_prefix_space=True),
    "digit-runs": lambda: byte_level(pre.Digits(individual_digits=False)),
    "empty-matches": lambda: byte_level(pre.Split(Regex(r"\p{L}*"), "isolated")),
    "unknown": lambda: train(unk_token="<unk>", decoder=decoders.Fuse()),
    "fused-unknown": lambda: train(unk_token="<unk>", fuse_unk=True, decoder=decoders.Fuse()),
    "added-raw": lambda: with_added_tokens(qwen(), normalized=False),
    "added-normalized": lambda: with_added_tokens(qwen(), normalized=True),
    "added-after-prepend": lambda: with_added_tokens(llama2(), normalized=True),
}


@pytest.fixture
def check(bin_dir, tmp_path):
    def compare(tokenizer, texts, path=None, decode=True):
        if path is None:
            path = tmp_path / "tokenizer.json"
            tokenizer.save(str(path))
        output = subprocess.check_output([bin_dir / "probe_tokenize", path], input=json.dumps(texts).encode())
        for text, ours in zip(texts, json.loads(output), strict=True):
            ids = tokenizer.encode(text, add_special_tokens=False).ids
            assert ours["ids"] == ids, ascii(text[:200])
            if decode:
                assert ours["special"] == tokenizer.encode(text).ids, ascii(text)
                assert ours["text"] == tokenizer.decode(ids), ascii(text)

    return compare


@pytest.mark.parametrize("repo", PUBLISHED)
def test_published_tokenizers(check, repo):
    path = hf_hub_download(repo, "tokenizer.json")
    check(Tokenizer.from_file(path), TEXTS, path)


@pytest.mark.parametrize("style", STYLES)
def test_trained_tokenizers(check, style):
    # `tokenizers` decodes an added token that it has normalised as the normalised text, prefix and all.
    check(STYLES[style](), TEXTS, decode=style != "added-after-prepend")


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"])
def test_split_behaviors(check, behavior, invert):
    tokenizer = byte_level(pre.Split("\n", "isolated"))  # Its merges cross spaces, so a wrong split shows.
    split = pre.Split(Regex(r"[ e]"), behavior, invert=invert)
    tokenizer.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    check(tokenizer, TEXTS)


@pytest.mark.parametrize("categories", ["L N", "M N S", "Lu Mc Nd P", "Ll Lm Pd Sm Cf Han"])
def test_every_character_has_its_category(bin_dir, tmp_path, categories):
    """The pattern removes all but the chosen characters."""
    tokenizer = byte_level()
    pattern = Regex("[^" + "".join(rf"\p{{{name}}}" for name in categories.split()) + "]+")
    tokenizer.pre_tokenizer = pre.Sequence([pre.Split(pattern, "removed"), pre.ByteLevel(False, use_regex=False)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    # The planes that are left out hold only private use and unassigned code points.
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]))
    output = subprocess.check_output(
        [bin_dir / "probe_tokenize", tmp_path / "tokenizer.json"], input=json.dumps([text]).encode()
    )
    expected = "".join(word for word, _ in pre.Split(pattern, "removed").pre_tokenize_str(text))
    assert [f"{ord(odd):X}" for odd in sorted(set(json.loads(output)[0]["text"]) ^ set(expected))] == []


@pytest.mark.parametrize("make", [lambda: Tokenizer.from_pretrained(PUBLISHED[0]), qwen, gemma])
def test_long_runs(check, make):
    runs = [unit * (300_000 // len(unit)) for unit in ["q", " ", "\n", "=", "語", "\u0307\u0323"]]
    check(make(), runs, decode=False)
