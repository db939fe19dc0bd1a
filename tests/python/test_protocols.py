"""Each protocol's fields and replies, through the official clients, on models with a script."""

import json

import pytest
from reciter import write_reciter
from scripted import serve_scripts
from serving import CHAT, Server, tool, user
from tokenizers.processors import TemplateProcessing

RESPONSES, MESSAGES, COMPLETIONS = "/v1/responses", "/v1/messages", "/v1/completions"
GO = user("Go.")
READ = tool("read", path={"type": "string"})
CALL = ["<tool_call>", '\n{"name": "read", "arguments": {"path": "a', ' END b"}}\n', "</tool_call>"]
NUMBER = "12345678901234567890123"
SCRIPTS = {
    "thinker": ["<think>", "All", " clear.", "</think>", "\n\n", "Al", "l done", ". END", " now"],
    "caller": ["Reading", ".\n", *CALL],
    "typist": ["<tool_call>", '\n{"name": "type", "arguments": {"input": "', "abc", "123", '"}}\n', "</tool_call>"],
    "counter": ["<tool_call>", '\n{"name": "count", "arguments": {"n": ' + NUMBER + "}}\n", "</tool_call>"],
}
ANSWER = "All done. END now"
# All that the Open Responses specification requires.
RESPONSE_FIELDS = """id object created_at completed_at status incomplete_details model previous_response_id instructions
output error tools tool_choice truncation parallel_tool_calls text top_p presence_penalty frequency_penalty top_logprobs
temperature reasoning usage max_output_tokens max_tool_calls store background service_tier metadata safety_identifier
prompt_cache_key""".split()


@pytest.fixture(scope="module")
def server(make_cli):
    with serve_scripts(make_cli(), SCRIPTS) as running:
        yield running


def events(server, path, **body):
    lines = server.request(path, {"stream": True, **body}).text.splitlines()
    return [line[6:] if line == "data: [DONE]" else json.loads(line[6:]) for line in lines if line.startswith("data: ")]


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"model": "thinker"}, ["Al", "l done", ". END", " now"]),
        ({"model": "thinker", "stop": " now"}, ["Al", "l done", ". END"]),
        ({"model": "thinker", "stop": "ll dawn"}, ["Al", "l done", ". END", " now"]),
        ({"model": "caller", "tools": [READ]}, ["Reading", ".\n"]),
    ],
)
def test_logprobs_are_those_of_the_content(server, fields, tokens):
    create = server.openai.chat.completions.create
    options = {"messages": GO, "logprobs": True, "top_logprobs": 2, **fields}
    whole = create(**options).choices[0].logprobs.content
    assert [entry.token for entry in whole] == tokens
    assert [
        entry
        for chunk in create(stream=True, **options)
        if (found := chunk.choices[0].logprobs)
        for entry in found.content
    ] == whole


def test_a_response_has_logprobs_a_summary_and_every_required_field(server):
    options = {"model": "thinker", "input": "Go.", "include": ["message.output_text.logprobs"]}
    with server.openai.responses.stream(reasoning={"summary": "auto"}, **options) as stream:
        summary = "".join(event.delta for event in stream if event.type == "response.reasoning_summary_text.delta")
        thought, message = stream.get_final_response().output
    assert summary == thought.summary[0].text == thought.content[0].text == "All clear."
    assert "".join(entry.token for entry in message.content[0].logprobs) == ANSWER

    *stream, done = events(server, RESPONSES, tools=[{"type": "function", "name": "f"}], top_p=0.9, **options)
    assert done == "[DONE]"
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
    for response in (stream[0]["response"], stream[-1]["response"]):
        assert set(RESPONSE_FIELDS) <= set(response)
        assert (response["temperature"], response["top_p"], response["text"]) == (
            0.7,
            0.9,
            {"format": {"type": "text"}},
        )
        assert response["tools"] == [
            {"type": "function", "name": "f", **dict.fromkeys(["description", "parameters", "strict"])}
        ]
    assert stream[0]["response"]["completed_at"] is None
    assert response["completed_at"] >= response["created_at"]
    count = server.openai.responses.input_tokens.count(model="thinker", input="Go.")
    assert count.input_tokens == server.openai.responses.create(**options).usage.input_tokens


def test_echo_scores_the_prompt_as_generating_it_would(server):
    options = {"model": "thinker", "logprobs": 1, "temperature": 0}
    made = server.openai.completions.create(prompt="é", max_tokens=3, **options).choices[0].logprobs
    assert made.tokens == SCRIPTS["thinker"][:3]
    ids = [0xC3, 0xA9, 258, 260, 261]
    for limit, more in [(0, []), (1, ["</think>"])]:
        body = {"prompt": ids, "echo": True, "max_tokens": limit, **options}
        (choice,) = server.json(COMPLETIONS, body)["choices"]
        scores = choice["logprobs"]
        assert (scores["tokens"][2:], choice["finish_reason"]) == (made.tokens + more, "length")
        assert scores["token_logprobs"][0] is scores["top_logprobs"][0] is None
        assert scores["token_logprobs"][2:5] == made.token_logprobs
        assert scores["token_logprobs"][1] < -20 and len(scores["top_logprobs"][1]) == 2
        assert scores["text_offset"][2:5] == [1, 8, 11]
        chunks = [chunk["choices"][0] for chunk in events(server, COMPLETIONS, **body)[:-1]]
        assert [token for chunk in chunks for token in chunk["logprobs"]["tokens"]] == scores["tokens"]


def test_the_older_functions_get_a_function_call(server):
    options = {"model": "caller", "messages": GO, "functions": [READ["function"]]}
    choice = server.openai.chat.completions.create(**options).choices[0]
    call = choice.message.function_call
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
    assert (call.name, json.loads(call.arguments)) == ("read", {"path": "a END b"})
    deltas = [chunk.choices[0].delta for chunk in server.openai.chat.completions.create(stream=True, **options)]
    assert "".join(delta.function_call.arguments for delta in deltas if delta.function_call) == call.arguments


def test_a_call_that_is_cut_off_never_looks_complete(server):
    assert server.chat(GO, model="caller", tools=[READ], max_tokens=4)["finish_reason"] == "length"
    tools = [{"type": "function", **READ["function"]}]
    *stream, last, _ = events(server, RESPONSES, model="caller", input="Go.", tools=tools, max_output_tokens=4)
    assert [item["status"] for item in last["response"]["output"]] == ["completed", "incomplete"]
    assert last["type"] == "response.incomplete"
    assert "response.function_call_arguments.done" not in [event["type"] for event in stream]
    tools = [{"name": "read", "input_schema": READ["function"]["parameters"]}]
    message = server.anthropic.messages.create(model="caller", messages=GO, tools=tools, max_tokens=4)
    assert (message.stop_reason, [block.type for block in message.content]) == ("max_tokens", ["text"])


@pytest.mark.parametrize(("pattern", "text"), [("[a-c]+123", "abc123"), ("[0-9]+", "123")])
def test_a_custom_tool_follows_its_regular_expression(server, pattern, text):
    custom = {"type": "custom", "name": "type", "format": {"type": "grammar", "syntax": "regex", "definition": pattern}}
    with server.openai.responses.stream(model="typist", input="Go.", tools=[custom], max_output_tokens=20) as stream:
        (item,) = stream.get_final_response().output
    assert (item.type, item.input) == ("custom_tool_call", text)


def test_a_tool_use_keeps_every_digit(server):
    tools = [{"name": "count", "input_schema": {"type": "object", "properties": {"n": {"type": "number"}}}}]
    message = server.json(MESSAGES, {"model": "counter", "messages": GO, "tools": tools})
    assert message["content"][0]["input"] == {"n": int(NUMBER)}


def test_why_a_message_stops(server):
    def create(text="Go.", **options):
        return server.anthropic.messages.create(model="thinker", messages=user(text), **options)

    assert create(max_tokens=2).stop_reason == "max_tokens"
    assert (
        create("x" * 900, max_tokens=500, extra_body={"ignore_eos": True}).stop_reason
        == "model_context_window_exceeded"
    )
    warming = create("y" * 500, max_tokens=0)
    assert (warming.content, warming.stop_reason, warming.usage.output_tokens) == ([], "max_tokens", 0)
    assert create("y" * 500, max_tokens=1).usage.input_tokens == 1


def test_an_omitted_thought_is_not_shown_but_comes_back(server):
    options = {"model": "thinker", "thinking": {"type": "adaptive", "display": "omitted"}}
    with server.anthropic.messages.stream(messages=GO, max_tokens=99, **options) as stream:
        hidden = stream.get_final_message()
    shown = server.anthropic.messages.create(model="thinker", messages=GO, max_tokens=99, thinking={"type": "adaptive"})
    assert (hidden.content[0].thinking, shown.content[0].thinking) == ("", "All clear.")
    assert shown.usage.output_tokens_details.thinking_tokens == 3

    def count(content):
        history = [*GO, {"role": "assistant", "content": content}, *GO]
        return server.anthropic.messages.count_tokens(messages=history, **options).input_tokens

    assert count(hidden.content) == count(shown.content) > count(shown.content[1:])


def test_tokenize(server):
    def tokens(content, **options):
        return server.json("/tokenize", {"model": "thinker", "content": content, **options})["tokens"]

    assert tokens("a<think>") == [97, 258]
    assert tokens("a<think>", parse_special=False) == list(b"a<think>")
    assert tokens(["a", 258, "b"]) == [97, 258, 98]
    assert tokens("") == []
    assert tokens("aé", with_pieces=True) == [
        {"id": 97, "piece": "a"},
        {"id": 0xC3, "piece": [0xC3]},
        {"id": 0xA9, "piece": [0xA9]},
    ]


def test_a_start_token_is_added_on_request_and_takes_no_room_in_an_echo(cli, tmp_path):
    tokenizer = write_reciter(tmp_path, "", {})
    start = tokenizer.token_to_id("<|im_start|>")
    tokenizer.post_processor = TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", start)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    cli("pull", tmp_path, "--name", "starter")
    with Server(cli, "starter") as server:
        assert server.json("/tokenize", {"content": [7], "add_special": True}) == {"tokens": [start, 7]}
        (choice,) = server.json(COMPLETIONS, {"prompt": "ab", "echo": True, "logprobs": 0, "max_tokens": 0})["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("ab", [0, 0, 1])


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        (CHAT, "moderation", {"model": "m"}),
        (CHAT, "verbosity", "loud"),
        (CHAT, "tool_choice", {"type": "custom", "custom": {"name": "f"}}),
        (COMPLETIONS, "best_of", 2),
        (COMPLETIONS, "suffix", "end"),
        (RESPONSES, "moderation", {"model": "m"}),
        (RESPONSES, "context_management", [{"type": "compaction"}]),
        (RESPONSES, "reasoning", {"mode": "pro"}),
        (RESPONSES, "truncation", "middle"),
        (RESPONSES, "tool_choice", {"type": "web_search_preview"}),
        (RESPONSES, "input", [*GO, {"type": "compaction_trigger"}]),
        (MESSAGES, "container", "c"),
        (MESSAGES, "compaction", {"type": "summarize"}),
        (MESSAGES, "thread", {"type": "create"}),
        (MESSAGES, "context_management", {"edits": [{"type": "clear_tool_uses_20250919"}]}),
        (MESSAGES, "thinking", {"type": "deep"}),
        (MESSAGES, "output_config", {"effort": "some"}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, path, name, value):
    asked = {RESPONSES: {"input": "Go."}, COMPLETIONS: {"prompt": "Go."}}.get(path, {"messages": GO})
    assert server.refusal(path, {"model": "thinker", **asked, name: value}).startswith(name)
