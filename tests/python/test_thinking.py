"""Thoughts, stop ids and sampling defaults, end to end, on tiny models that recite a script."""

import json

import pytest
from reciter import ANSWER, THOUGHT, write_reciter

GREEDY = ["--temperature", 0, "--max-tokens", 12]

TURNS = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.KEY %}<think>{{ m.KEY }}</think>{% endif %}{{ m.content }}<|im_end|>
{% endfor %}<|im_start|>assistant:"""
OFF = "enable_thinking is defined and not enable_thinking"
TEMPLATES = {
    "the model opens": TURNS + "{% if " + OFF + " %}<think></think>{% endif %}",
    "the prompt opens": TURNS + "<think>{% if " + OFF + " %}</think>{% endif %}",
    "no switch": TURNS,
    "no switch, and the prompt opens": TURNS + "<think>",
}
THINKER = {":": "<think>", "<think>": THOUGHT, THOUGHT: "</think>", "</think>": ANSWER, ANSWER: "<|im_end|>"}


@pytest.mark.parametrize("style", TEMPLATES)
def test_thinking_on_and_off(cli, tmp_path, style):
    write_reciter(tmp_path, TEMPLATES[style], THINKER)
    shown = cli("run", tmp_path, "Add.", *GREEDY, "--thinking", "on")
    assert shown.stdout == ANSWER + "\n"
    assert f"[thinking]\n{THOUGHT}\n[end of thinking]\n" in shown.stderr
    assert ("no such switch" in shown.stderr) == style.startswith("no switch")
    for flags, thought in [([], THOUGHT), (["--thinking", "off"], ""), (["--stop", "two"], THOUGHT)]:
        reply = cli.json("run", tmp_path, "Add.", *GREEDY, *flags)
        assert (reply["reasoning_content"], reply["text"], reply["finish_reason"]) == (thought, ANSWER, "stop")


def test_a_plain_twin_is_not_given_an_empty_thought(cli, tmp_path):
    write_reciter(tmp_path, TEMPLATES["no switch"], {":": ANSWER, ANSWER: "<|im_end|>"})
    plain, off = (cli.json("run", tmp_path, "Add.", *GREEDY, *flags) for flags in [[], ["--thinking", "off"]])
    assert off["text"] == ANSWER and off["prompt_tokens"] == plain["prompt_tokens"]


def test_a_reply_cut_off_in_thought_says_so(cli, tmp_path):
    write_reciter(tmp_path, TEMPLATES["the prompt opens"], THINKER)
    shown = cli("run", tmp_path, "Add.", *GREEDY, "--max-tokens", 1)
    assert shown.stdout.strip() == "" and "still thinking" in shown.stderr


@pytest.mark.parametrize("key", ["reasoning_content", "thinking"])
def test_chat_passes_thoughts_back(cli, tmp_path, key):
    tokenizer = write_reciter(tmp_path, TEMPLATES["the model opens"].replace("KEY", key), THINKER)
    chat = cli("chat", tmp_path, *GREEDY, stdin="Add.\nAgain.\n")
    assert chat.stdout == f"{ANSWER}\n" * 2

    history = [
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT},
    ]
    (tmp_path / "history.txt").write_text(json.dumps(history))
    prompt = cli.json("run", tmp_path, "Again.", "--messages-file", tmp_path / "history.txt", *GREEDY)["prompt_tokens"]
    assert f"<think>{THOUGHT}</think>{ANSWER}" in tokenizer.decode(prompt, skip_special_tokens=False)
    assert f"prompt of {len(prompt)} " in chat.stderr.splitlines()[-1]


def test_the_family_supplies_what_the_files_omit(cli, tmp_path):
    for_thinking = {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "eos_token_id": 7}
    tokenizer = write_reciter(tmp_path, TURNS, THINKER, "qwen3", generation_config=for_thinking)
    cli("pull", tmp_path, "--name", "m")
    shown = cli.json("show", "m")
    assert shown["stop_ids"] == [7, tokenizer.token_to_id("<|im_end|>"), tokenizer.token_to_id("<|endoftext|>")]
    assert shown["sampling"] == {"temperature": 0.7, "top_k": 20, "top_p": 0.8}
    assert shown["when_thinking"] == {"temperature": 0.6, "top_k": 20, "top_p": 0.95}
