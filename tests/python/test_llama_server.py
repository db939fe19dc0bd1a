"""llama-server's flags and routes, on tiny models that say given pieces."""

import json

import pytest
from scripted import install_scripted
from serving import CHAT, Server, user, wait_for

PIECES = ["One", " two\n", "    three\n", "  four"]
TEXT = "".join(PIECES)
FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
GO = {"prompt": "Go.", "temperature": 0}


@pytest.fixture(scope="module")
def store(make_cli):
    cli = make_cli()
    cli.ids = install_scripted(cli, "counter", PIECES, context=1024)
    install_scripted(cli, "coder", ["x = 1", "<|file_sep|>", "other"], special=FIM, context=1024)
    return cli


@pytest.fixture(scope="module")
def server(store):
    with Server(
        store, "-m", "counter", "-c", 8192, "-ngl", 99, "--jinja", "-np", 2, "--alias", "foo", "-fa", "on"
    ) as it:
        yield it


def events(server, path, body):
    lines = server.request(path, {**body, "stream": True}).text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def test_a_llama_server_command_line_starts(server):
    assert [line.split(":")[0] for line in server.log.splitlines() if "Ignoring" in line] == [
        f"Ignoring {flag}" for flag in ["-ngl", "--jinja", "-fa"]
    ]
    (model,) = server.json("/v1/models")["data"]
    assert (model["id"], model["max_model_len"], model["meta"]["n_ctx_train"]) == ("foo", 1024, 1024)
    props = server.json("/props")
    assert (props["model_alias"], props["total_slots"], props["is_sleeping"]) == ("foo", 2, False)
    assert (props["default_generation_settings"]["n_ctx"], props["eos_token"]) == (1024, "<|im_end|>")
    assert server.json("/slots?fail_on_no_slot=1") == [
        {"id": slot, "n_ctx": 1024, "speculative": True, "is_processing": False} for slot in (0, 1)
    ]


def test_the_long_spellings_set_the_defaults(store, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# For the tests\r\nsesame \r\n")
    (tmp_path / "template").write_text("{{ greeting }} {{ messages[0].content }}")
    flags = "--model counter --ctx_size=300 --n-gpu-layers 0 --flash-attn --temp 0.25 --repeat-penalty 1.5 --seed -1"
    flags += " --n-predict 2 --parallel -1 --cache-type-k q4_0 --sampler-seq kt --dry-sequence-breaker -m --draft 16"
    files = ["--api-key-file", tmp_path / "keys", "--chat-template-file", tmp_path / "template"]
    with Server(store, *flags.split(), *files, "--chat-template-kwargs", '{"greeting": "Hello"}') as server:
        server.json("/props", status=401)
        props = server.json("/props", x_api_key="sesame")
        rendered = server.json("/apply-template", {"messages": user("there")}, x_api_key="sesame")
    assert rendered == {"prompt": "Hello there"}
    assert (props["total_slots"], props["default_generation_settings"]["n_ctx"]) == (8, 300)
    expected = {"temperature": 0.25, "repeat_penalty": 1.5, "n_predict": 2, "dry_sequence_breakers": ["-m"]}
    expected["samplers"] = ["top_k", "temperature"]
    assert expected.items() <= props["default_generation_settings"]["params"].items()
    assert "q4_0 is taken as --kv q8" in server.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lora a.gguf", "--lora is not supported"),
        ("--ssl-key-file key.pem", "reverse proxy"),
        ("-c many", "--ctx must be a whole number from 2 to"),
        ("-ctk q9", "-ctk must be a type"),
        ("-c", "-c needs a value"),
        ("--no-such-flag", "--no-such-flag"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(store, flags, cause):
    assert cause in store.error("serve", "--port", 0, "-m", "counter", *flags.split())


def test_a_completion_whole_and_streamed(server, store):
    whole = server.json("/completion", {**GO, "return_tokens": True, "n_probs": 2, "dry_multiplier": 0.5})
    assert (whole["content"], whole["tokens"][:-1], whole["stop_type"]) == (TEXT, store.ids, "eos")
    assert (whole["model"], whole["prompt"], whole["tokens_evaluated"], whole["tokens_predicted"]) == (
        "foo",
        "Go.",
        3,
        5,
    )
    assert whole["generation_settings"]["dry_multiplier"] == 0.5
    first = whole["completion_probabilities"][0]
    assert (first["id"], first["token"]) == (store.ids[0], "One")
    assert [entry["id"] for entry in first["top_logprobs"]] == store.ids[:2]

    *pieces, last = events(server, "/completion", {**GO, "n_probs": 2})
    assert [piece["content"] for piece in pieces if piece["content"]] == PIECES
    assert [token for piece in pieces for token in piece["tokens"]] == whole["tokens"]
    assert [entry for piece in pieces for entry in piece["completion_probabilities"]] == whole[
        "completion_probabilities"
    ]
    assert ({piece["stop"] for piece in pieces}, last["stop"], last["content"]) == ({False}, True, "")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"n_predict": 1}, {"content": "One", "stop_type": "limit", "truncated": False}),
        ({"n_predict": 0}, {"content": "", "tokens_predicted": 0}),
        ({"stop": ["two"]}, {"content": "One ", "stop_type": "word", "stopping_word": "two"}),
        ({"n_indent": 4}, {"content": "One two\n    three\n  ", "stop_type": "limit"}),
        ({"prompt": "a" * 1022}, {"content": "One two\n", "truncated": True}),
        ({"prompt": [71, "o", 46]}, {"content": TEXT, "prompt": "Go."}),
    ],
)
def test_how_a_completion_ends(server, fields, expected):
    assert expected.items() <= server.json("/completion", {**GO, **fields}).items()


def test_batches_and_chosen_fields(server):
    fields = ["index", "prompt", "generation_settings/n_predict", "content/none"]
    results = server.json(
        "/completion", {"prompt": ["a", [98]], "n_cmpl": 2, "n_predict": 1, "response_fields": fields}
    )
    assert results == [
        {"index": index, "prompt": prompt, "generation_settings/n_predict": 1} for index, prompt in enumerate("aabb")
    ]


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/completion", {"prompt": None}, "prompt"),
        ("/completion", {"prompt": [1, {"literal": 2}]}, "prompt"),
        ("/completion", {"prompt": [99999]}, "outside the model's vocabulary"),
        ("/completion", {"mirostat": 3}, "mirostat"),
        ("/completion", {"min_keep": 5}, "min_keep"),
        ("/completion", {"n_probs": 2, "post_sampling_probs": True}, "post_sampling_probs"),
        ("/completion", {"dry_sequence_breakers": ["a"] * 65}, "more than 64"),
        ("/infill", {"input_prefix": "a"}, "input_suffix"),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}, "fill in the middle"),
        ("/apply-template", {}, "messages"),
    ],
)
def test_a_bad_request_names_its_cause(server, path, fields, cause):
    assert cause in server.refusal(path, {**GO, **fields})


def test_infill_and_suffix(store):
    gap = {"input_prefix": "a<|fim_middle|>", "prompt": "b", "input_suffix": "c", "temperature": 0}
    with Server(store) as server:
        body = {"model": "coder", **gap, "input_extra": [{"filename": "d.py", "text": "e"}]}
        filled = server.json("/infill", body)
        plain = server.openai.completions.create(model="coder", prompt="a", suffix="c", temperature=0)
        assert server.json("/props?x=1&model=counter")["is_sleeping"]
        assert "not installed" in server.refusal("/props?model=%2Fetc", status=404)
    assert (filled["content"], filled["stop_type"], plain.choices[0].text) == ("x = 1", "eos", "x = 1")
    assert filled["prompt"] == (
        "<|repo_name|>project\n<|file_sep|>d.py\ne<|file_sep|>file\n"
        "<|fim_prefix|>a<|fim_middle|>b<|fim_suffix|>c<|fim_middle|>"
    )
    # The marker in the code is read a byte at a time, like all text.
    assert filled["tokens_evaluated"] == 6 + len("project\nd.py\nefile\na<|fim_middle|>bc")
    assert plain.usage.prompt_tokens == 5


def test_a_last_assistant_message_is_continued(server):
    begun = [*user("Go."), {"role": "assistant", "content": "Well,"}]
    continued = server.json("/apply-template", {"messages": begun})["prompt"]
    assert continued == "<|im_start|>user\nGo.<|im_end|>\n<|im_start|>assistant\n<think></think>\nWell,"
    for fields in ({"continue_final_message": False}, {"add_generation_prompt": True}):
        answered = server.json("/apply-template", {"messages": begun, **fields})["prompt"]
        assert answered.endswith("Well,<|im_end|>\n<|im_start|>assistant\n")
    reply = server.chat(begun)
    assert (reply["content"], reply["prompt_tokens"]) == (
        TEXT,
        len(server.json("/tokenize", {"content": continued})["tokens"]),
    )


def test_slots_show_the_running_requests(small):
    with Server(small, "small", "-np", 1, "-c", 4096) as server:
        connection = server.open(CHAT, {"messages": user("Hi"), "ignore_eos": True, "stream": True})
        wait_for(lambda: server.json("/slots")[0]["is_processing"])
        assert server.refusal("/slots?fail_on_no_slot=1", status=503) == "no slot is free"
        connection.close()
        wait_for(lambda: not server.json("/slots")[0]["is_processing"])


def test_dry_breaks_a_loop_with_or_without_drafts(small):
    loop = ["run", "small", "--raw", "red green blue " * 4 + "red", "--temperature", 0, "--max-tokens", 9]
    assert small(*loop).stdout == " green blue red" * 3 + "\n"
    drafted, plain = (small(*loop, "--dry-multiplier", 2, "--draft", draft).stdout for draft in ("lookup", "off"))
    assert drafted == plain
    assert not plain.startswith(" green")
