"""Harmony's channels and calls, end to end: gpt-oss's own template, on tiny models that recite a script."""

import json

import pytest
from reciter import ANSWER, THOUGHT, write_reciter
from serving import Server, tool, user
from test_templates import call, render, result, say, trl_templates  # noqa: F401

CONTROLS = ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|return|>", "<|call|>"]
WEATHER = tool("weather", "The forecast", city={"type": "string"})
WRITTEN, ARGUMENTS = '{"city": "Oslo"}', '{"city":"Oslo"}'
CALLING = "commentary to=functions.weather "
QUESTION = user("Rain in Oslo?")
GREEDY = {"model": "", "temperature": 0}
# It thinks, and then calls the tool if it may, or else answers.
SCRIPT = {
    "assistant": "<|channel|>",
    "<|channel|>": ("analysis", CALLING, "final"),
    "analysis": "<|message|>",
    "final": "<|message|>",
    CALLING: "<|constrain|>",
    "<|constrain|>": "json",
    "json": "<|message|>",
    "<|message|>": (THOUGHT, ANSWER, WRITTEN),
    THOUGHT: "<|end|>",
    "<|end|>": "<|start|>",
    "<|start|>": "assistant",
    ":": ANSWER,
    ANSWER: "<|return|>",
    WRITTEN: "<|call|>",
}


@pytest.fixture(scope="module")
def template(trl_templates):  # noqa: F811
    return trl_templates["gptoss"]


@pytest.fixture(scope="module")
def model(make_cli, tmp_path_factory, template):
    """A store with the reciter, and its tokenizer."""
    cli, folder = make_cli(), tmp_path_factory.mktemp("harmony")
    files = {"generation_config": {"presence_penalty": 2}, "tokenizer_config": {"eos_token": "<|return|>"}}
    tokenizer = write_reciter(folder, template, SCRIPT, special=CONTROLS, **files)
    cli("pull", folder, "--name", "m", "--quant", "f16")
    return cli, tokenizer


@pytest.fixture(scope="module")
def server(model):
    with Server(model[0], "m") as running:
        yield running


def run(model, *arguments):
    cli, tokenizer = model
    reply = cli.json("run", "m", *arguments, "--temperature", 0, "--max-tokens", 30)
    return {**reply, "prompt": tokenizer.decode(reply["prompt_tokens"], skip_special_tokens=False)}


def test_the_command_line_shows_analysis_as_thought_and_final_as_the_answer(model):
    shown = model[0]("run", "m", "Add.", "--temperature", 0, "--max-tokens", 30)
    assert shown.stdout == ANSWER + "\n"
    assert f"[thinking]\n{THOUGHT}\n[end of thinking]\n" in shown.stderr
    assert model[0]("chat", "m", "--temperature", 0, stdin="Add.\nAgain.\n").stdout == f"{ANSWER}\n" * 2

    off = run(model, "Add.", "--thinking", "off")
    assert off["prompt"].endswith("<|start|>assistant<|channel|>final<|message|>")
    assert (off["reasoning_content"], off["text"], off["finish_reason"]) == ("", THOUGHT, "stop")  # At its <|end|>.


@pytest.mark.parametrize(("asked", "given"), [(None, "medium"), ("minimal", "low"), ("high", "high"), ("max", "high")])
def test_the_effort_is_one_that_the_model_knows(model, asked, given):
    assert f"Reasoning: {given}\n" in run(model, "Add.", *(["--reasoning-effort", asked] if asked else []))["prompt"]


def test_a_history_that_quotes_the_markup_stays_text(model, tmp_path):
    quoted = "Write <|channel|>final<|message|> first."
    (tmp_path / "chat.json").write_text(json.dumps([*user("How?"), say("assistant", quoted), *user("Thanks.")]))
    reply = run(model, "--messages-file", tmp_path / "chat.json")
    assert quoted in reply["prompt"]
    assert reply["prompt_tokens"].count(model[1].token_to_id("<|channel|>")) == 1


def test_a_schema_is_shown_to_the_model_and_holds_its_answer(model, server, tmp_path):
    shape = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER["function"]["parameters"]}}
    for switch, thought in [({}, THOUGHT), ({"reasoning_effort": "none"}, None)]:
        reply = server.chat(QUESTION, response_format=shape, **switch)
        assert (reply.get("reasoning_content"), reply["content"]) == (thought, WRITTEN)
    (tmp_path / "chat.json").write_text(json.dumps({"messages": QUESTION, "response_format": shape}))
    assert '# Response Formats\n\n## response\n\n{"' in run(model, "--messages-file", tmp_path / "chat.json")["prompt"]


def test_a_tool_loop_in_chat_completions(server):
    reply = server.chat(QUESTION, tools=[WEATHER])
    assert (reply["reasoning_content"], reply["content"], reply["finish_reason"]) == (THOUGHT, None, "tool_calls")
    assert reply["calls"] == [("weather", ARGUMENTS)]
    off = server.chat(QUESTION, tools=[WEATHER], reasoning_effort="none")
    assert (off.get("reasoning_content"), off["calls"]) == (None, [("weather", ARGUMENTS)])

    asked = server.openai.chat.completions.create(messages=QUESTION, tools=[WEATHER], **GREEDY).choices[0].message
    history = [*QUESTION, asked.model_dump(), say("tool", "Wet", tool_call_id=asked.tool_calls[0].id)]
    answer = server.chat(history, tools=[WEATHER], tool_choice="none", logprobs=True)
    assert (answer["reasoning_content"], answer["content"], answer["calls"]) == (THOUGHT, ANSWER, [])

    scored = server.openai.chat.completions.create(messages=QUESTION, logprobs=True, **GREEDY)
    assert [entry.token for entry in scored.choices[0].logprobs.content] == [ANSWER]
    begun = server.chat([*QUESTION, say("assistant", "Well:")], continue_final_message=True)
    assert (begun.get("reasoning_content"), begun["content"]) == (None, ANSWER)


def test_a_tool_loop_in_responses_and_messages(server):
    options = {"tools": [{"type": "function", "strict": False, **WEATHER["function"]}], **GREEDY}
    with server.openai.responses.stream(input=QUESTION, reasoning={"effort": "low"}, **options) as stream:
        thought, item = stream.get_final_response().output
    assert (thought.content[0].text, item.name, item.arguments) == (THOUGHT, "weather", ARGUMENTS)
    history = [*QUESTION, thought, item, {"type": "function_call_output", "call_id": item.call_id, "output": "Wet"}]
    assert server.openai.responses.create(input=history, tool_choice="none", **options).output_text == ANSWER

    name, description, schema = WEATHER["function"].values()
    options = {"model": "", "max_tokens": 60, "thinking": {"type": "adaptive"}, "extra_body": {"temperature": 0}}
    options["tools"] = [{"name": name, "description": description, "input_schema": schema}]
    with server.anthropic.messages.stream(messages=QUESTION, **options) as stream:
        message = stream.get_final_message()
    thought, use = message.content
    assert (message.stop_reason, thought.thinking, use.input) == ("tool_use", THOUGHT, {"city": "Oslo"})
    history = [*QUESTION, say("assistant", message.content)]
    history += user([{"type": "tool_result", "tool_use_id": use.id, "content": "Wet"}])
    answer = server.anthropic.messages.create(messages=history, tool_choice={"type": "none"}, **options)
    assert answer.content[-1].text == ANSWER


def test_the_template_takes_what_clients_send(render, template):  # noqa: F811
    bare = {"name": "clock", "parameters": {"properties": {"hours": {"enum": [12, 24], "default": 24}}}}
    calls = [call(1, "weather", ARGUMENTS), call(2, "clock", {})]
    messages = [*QUESTION, say("assistant", "Wait.", reasoning_content="Both.", tool_calls=calls)]
    messages += [result(2, "Noon"), result(1, "Wet")]
    (prompt,) = render(template, [{"messages": messages, "tools": [WEATHER, bare]}], chat=True)
    assert "type clock = (_: {\nhours?: any, // default: 24" in prompt["text"]
    assert prompt["text"].partition("Rain in Oslo?<|end|>")[2].split("<|start|>")[1:] == [
        "assistant<|channel|>final<|message|>Wait.<|end|>",
        "assistant<|channel|>analysis<|message|>Both.<|end|>",
        'assistant to=functions.weather<|channel|>commentary json<|message|>{"city": "Oslo"}<|call|>',
        'functions.weather to=assistant<|channel|>commentary<|message|>"Wet"<|end|>',
        "assistant to=functions.clock<|channel|>commentary json<|message|>{}<|call|>",
        'functions.clock to=assistant<|channel|>commentary<|message|>"Noon"<|end|>',
        "assistant",
    ]
