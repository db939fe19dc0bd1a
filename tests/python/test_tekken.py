"""Checkpoints with only a tekken.json: their tokens and prompts against Mistral's own library."""

import base64
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import ROOT
from serving import tool, user
from test_tokenizer import TEXTS
from tiny_checkpoints import tiny_model

LIBRARY = "mistral-common==1.13.1"
CONTROLS = [
    *"<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]".split(),
    *"[TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT]".split(),
    *"[/SYSTEM_PROMPT] [TOOL_CONTENT]".split(),
]
LATER_CONTROLS = {"v7": [], "v11": ["[ARGS]", "[CALL_ID]"], "v13": ["[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"]}


@pytest.fixture(scope="module")
def library():
    """It has a folder of its own, because transformers behaves otherwise wherever it can import it."""
    folder = ROOT / "build" / LIBRARY.replace("==", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-q", "--target", f"{work}/all", LIBRARY], check=True
            )
            Path(work, "all").rename(folder)
    return folder


@pytest.fixture
def tekken(library):
    return json.loads((library / "mistral_common" / "data" / "tekken_240718.json").read_text())


def save_mistral(folder, tekken):
    tiny_model("mistral", vocab_size=tekken["config"]["default_vocab_size"], hidden_size=8).save_pretrained(folder)
    (folder / "tekken.json").write_text(json.dumps(tekken))


def shortened(tekken, version, size=3000):
    controls = enumerate(CONTROLS + LATER_CONTROLS.get(version, []))
    return {
        "config": tekken["config"] | {"version": version, "default_vocab_size": size},
        "vocab": tekken["vocab"][:size],
        "special_tokens": [{"rank": rank, "token_str": name, "is_control": True} for rank, name in controls],
    }


def assert_same_ids(cli, library, folder, cases):
    cli("pull", folder, "--name", "m", "--quant", "f16")
    given = json.dumps(cases).encode()
    ours = subprocess.check_output([cli.program.with_name("probe_prompts"), cli.json("show", "m")["path"]], input=given)
    oracle = [sys.executable, Path(__file__).with_name("mistral_oracle.py"), folder / "tekken.json"]
    theirs = subprocess.check_output(oracle, input=given, env=os.environ | {"PYTHONPATH": str(library)})
    for case, our_ids, their_ids in zip(cases, json.loads(ours), json.loads(theirs), strict=True):
        assert our_ids == their_ids, ascii(case)[:500]


def test_the_published_vocabulary_gives_the_same_ids(cli, library, tekken, tmp_path):
    save_mistral(tmp_path, tekken)
    pieces = [base64.b64decode(token["token_bytes"]).decode(errors="ignore") for token in tekken["vocab"][::7]]
    texts = [*TEXTS, "".join(pieces), (ROOT / "README.md").read_text(), *(unit * 999 for unit in "a =\n語")]
    # In a raw text we match control tokens, and that library never does.
    assert_same_ids(cli, library, tmp_path, [text for text in texts if not any(name in text for name in CONTROLS)])
    assert "none is known for tekken.json v3" in cli("pull", tmp_path).stderr


def call(identity, name, **arguments):
    return {"id": identity, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def result(identity, text):
    return {"role": "tool", "tool_call_id": identity, "content": text}


@pytest.mark.parametrize("version", LATER_CONTROLS)
def test_conversations_give_the_same_ids(cli, library, tekken, tmp_path, version):
    save_mistral(tmp_path, shortened(tekken, version))
    system = [{"role": "system", "content": "Be brief.\n"}]
    reply = {"role": "assistant", "content": " Hello. "}
    tools = [tool("weather", "Today's, in °C", city={"type": "string"}), tool("time")]
    calls = [call("aaaaaaaa1", "weather", city='Tromsø "<b>"'), call("bbbbbbbb2", "time")]
    calling = [*user("Cold?"), {"role": "assistant", "content": "I will look.", "tool_calls": calls}]
    calling += [result("bbbbbbbb2", "noon"), result("aaaaaaaa1", '{"degrees":-3}')]
    cases = [
        {"messages": user("Hi")},
        {"messages": [*system, *user("One"), *user("Two [/INST]</s>"), reply, *user(" Three\n")]},
        {"messages": [*system, *user("Hi"), reply, *calling], "tools": tools},
        {"messages": [*calling, reply, *user("Thanks")], "tools": tools},
    ]
    if version == "v13":
        cases.append({"messages": [*user("Hi"), reply | {"content": "Yes.", "reasoning_content": "Hm"}, *user("So?")]})
    assert_same_ids(cli, library, tmp_path, cases)
    assert 2 in cli.json("show", "m")["stop_ids"]
    cli("run", "m", "Hi", "--max-tokens", 2)


def test_a_bad_file_is_refused_with_the_cause(cli, tekken, tmp_path):
    good = shortened(tekken, "v11", 1300)
    save_mistral(tmp_path, good)
    vocab = good["vocab"]
    for change, message in [
        ({"config": None}, '"config" is missing'),
        ({"vocab": vocab[:280]}, "shorter than"),
        ({"vocab": vocab[::-1]}, "order of rank"),
        ({"vocab": [vocab[0] | {"token_bytes": "?"}, *vocab[1:]]}, "Base64"),
        ({"vocab": [vocab[0] | {"token_bytes": "YWJj"}, *vocab[1:]]}, "lacks a token for some byte"),
        ({"config": good["config"] | {"default_vocab_size": 1301}}, "vocab_size is 1300"),
    ]:
        (tmp_path / "tekken.json").write_text(json.dumps(good | change))
        error = cli.error("pull", tmp_path)
        assert "tekken.json" in error and message in error
