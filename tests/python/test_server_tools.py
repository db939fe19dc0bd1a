"""Tools and thinking through the server: on Granite, and on tiny models that recite each family's syntax."""

import itertools
import json

import pytest
from reciter import ANSWER, THOUGHT, write_reciter
from serving import Server, tool, user

WEATHER = tool("get_weather", "Get the current weather in a city", city={"type": "string"})
QUESTION = user("What is the weather in Oslo?")
RESULT = '{"temperature_celsius": 17}'
GREEDY = {"model": "", "temperature": 0}


@pytest.fixture(scope="module")
def server(granite):
    with Server(granite, "granite", "--ctx", 2048) as running:
        yield running


def test_round_trips_on_granite_in_each_protocol(server):
    create = server.openai.chat.completions.create
    asked = create(messages=QUESTION, tools=[WEATHER], **GREEDY)
    first = asked.choices[0]
    (call,) = first.message.tool_calls
    assert (first.finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    history = [*QUESTION, first.message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    answer = create(messages=history, tools=[WEATHER], max_tokens=24, **GREEDY)
    assert "17" in answer.choices[0].message.content
    assert answer.usage.prompt_tokens_details.cached_tokens >= asked.usage.prompt_tokens

    options = {
        "tools": [{"type": "function", "strict": False, **WEATHER["function"]}],
        "max_output_tokens": 60,
        **GREEDY,
    }
    with server.openai.responses.stream(input=QUESTION, **options) as stream:
        (item,) = stream.get_final_response().output
    result = {"type": "function_call_output", "call_id": item.call_id, "output": RESULT}
    assert "17" in server.openai.responses.create(input=[*QUESTION, item, result], **options).output_text

    name, description, schema = WEATHER["function"].values()
    options = {"model": "", "max_tokens": 60, "extra_body": {"temperature": 0}}
    options["tools"] = [{"name": name, "description": description, "input_schema": schema}]
    with server.anthropic.messages.stream(messages=QUESTION, **options) as stream:
        message = stream.get_final_message()
    assert (message.stop_reason, message.content[0].input) == ("tool_use", {"city": "Oslo"})
    result = {"type": "tool_result", "tool_use_id": message.content[0].id, "content": RESULT}
    history = [*QUESTION, {"role": "assistant", "content": message.content}, *user([result])]
    assert "17" in server.anthropic.messages.create(messages=history, **options).content[0].text


def test_each_form_of_tool_choice(small):
    with Server(small, "small") as server:

        def called(choice):
            tools = [tool("ping"), tool("clock")]
            reply = server.chat(user("Good morning"), tools=tools, tool_choice=choice, parallel_tool_calls=False)
            return [name for name, _ in reply["calls"]]

        assert called("required") in (["ping"], ["clock"])
        for name in ("ping", "clock"):
            named = {"type": "function", "function": {"name": name}}
            assert called(named) == [name]
            assert called({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}) == [name]
        assert called("none") == []

        functions = [{"type": "function", "name": name, "parameters": None, "strict": False} for name in "abc"]
        group = {"type": "namespace", "name": "kit", "description": "", "tools": functions[1:]}
        for name, namespace in [("a", None), ("b", "kit"), ("c", "kit")]:
            (item,) = server.openai.responses.create(
                input="Go",
                tools=[functions[0], group, {"type": "web_search"}],
                tool_choice={"type": "function", "name": name},
                **GREEDY,
            ).output
            assert (item.name, item.namespace, item.arguments) == (name, namespace, "{}")
        assert "skipped a tool of type web_search" in server.log


# It refuses what Qwen3.5's refuses.
TEMPLATE = """{# MARKERS #}{{ tools | tojson if tools }}{% for m in messages %}
{{ raise_exception('late system message') if m.role == 'system' and not loop.first }}<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | items | list }}{% endfor %}
<|im_end|>{% endfor %}<|im_start|>assistant:<think>{{ '</think>' if enable_thinking is false }}"""
CALLS = {
    "qwen3": ["<tool_call>", '\n{"name": "get_weather", "arguments": {"city": "Os', 'lo"}}\n', "</tool_call>"],
    "qwen3.5": [
        "<tool_call>",
        "\n<function=get_weather>\n<parameter=city>\nOs",
        "lo\n</parameter>\n</function>\n",
        "</tool_call>",
    ],
    "gemma4": ["<|tool_call>", 'call:get_weather{city:<|"|>Os', 'lo<|"|>}', "<tool_call|>"],
    "lfm2": ["<|tool_call_start|>", '[get_weather(city="Os', 'lo")]', "<|tool_call_end|>"],
}


def serve_reciter(cli, folder, words, markers=()):
    script = {"</think>": ANSWER, ANSWER: "<|im_end|>", **dict(itertools.pairwise(["<think>", *words, "<|im_end|>"]))}
    write_reciter(folder, TEMPLATE.replace("MARKERS", "".join(markers)), script, special=markers[:1] + markers[-1:])
    cli("pull", folder, "--name", "reciter", "--quant", "f16")
    return Server(cli, "reciter")


@pytest.mark.parametrize("family", CALLS)
def test_a_call_inside_an_unclosed_thought_and_one_that_is_cut_off(cli, tmp_path, family):
    with serve_reciter(cli, tmp_path, [THOUGHT, *CALLS[family]], CALLS[family]) as server:
        reply = server.chat(QUESTION, tools=[WEATHER])
        assert (reply["reasoning_content"], reply["content"], reply["finish_reason"]) == (THOUGHT, None, "tool_calls")
        assert reply["calls"] == [("get_weather", '{"city":"Oslo"}')]
    with serve_reciter(cli, tmp_path, [THOUGHT, "</think>", *CALLS[family]], CALLS[family]) as server:
        cut = server.chat(QUESTION, tools=[WEATHER], max_tokens=4)
        assert (cut["content"], cut["finish_reason"], cut["calls"]) == (
            None,
            "length",
            [("get_weather", '{"city":"Os')],
        )


def test_thinking_schemas_and_awkward_histories(cli, tmp_path):
    with serve_reciter(cli, tmp_path, [THOUGHT, "</think>", '{"ok": true}']) as server:
        schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
        shape = {"type": "json_schema", "json_schema": {"name": "ok", "schema": schema}}
        for switch in [{"reasoning_effort": "none"}, {}, {"chat_template_kwargs": {"enable_thinking": False}}]:
            reply = server.chat(QUESTION, response_format=shape, **switch)
            assert (reply.get("reasoning_content"), reply["content"]) == (None if switch else THOUGHT, '{"ok": true}')

        options = {"model": "", "messages": QUESTION, "max_tokens": 2000, "extra_body": {"temperature": 0}}
        with server.anthropic.messages.stream(thinking={"type": "adaptive"}, **options) as stream:
            assert stream.get_final_message().content[0].thinking == THOUGHT
        assert [block.type for block in server.anthropic.messages.create(**options).content] == ["text"]
        with server.openai.responses.stream(input="Hi", **GREEDY) as stream:
            assert stream.get_final_response().output[0].content[0].text == THOUGHT

        roles = ["developer", "developer", "user", "assistant", "system", "user"]
        sizes = [
            server.chat([{"role": role, "content": text} for role in roles])["prompt_tokens"]
            for text in ("a", "a" * 11)
        ]
        assert sizes[1] - sizes[0] == 10 * len(roles)

        calls = [
            {"id": str(i), "function": {"name": "ls", "arguments": text}}
            for i, text in enumerate(['{"dir":"src"}', "", '{"dir":'])
        ]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
        odd = tool(
            "odd", mode={"anyOf": [{"const": "fast"}, {"const": "full"}]}, note={"type": ["string", "null"]}, extra={}
        )
        broken = tool("broken", a={"type": "thing"})
        history = [*QUESTION, {"role": "assistant", "content": None, "tool_calls": calls}, *results]
        assert server.chat(history, tools=[odd, broken])["content"] == '{"ok": true}'


def test_bytes_that_are_not_utf8_never_break_a_stream(cli, tmp_path):
    byte_tokens = ["ð", "Ł", "¦", "Ĭ", "ľ"]  # F0 9F A6 8A 9C, as byte-level BPE writes them.
    with serve_reciter(cli, tmp_path, ["</think>", *byte_tokens, ANSWER]) as server:
        assert server.chat(QUESTION)["content"] == f"\U0001f98a\ufffd{ANSWER}"
        assert server.chat(QUESTION, max_tokens=3, logprobs=True)["content"] == "\ufffd"
