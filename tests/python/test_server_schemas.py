"""What a client sees when a grammar cannot keep a model right, or must not get in its way."""

import json

import pytest
from scripted import serve_scripts
from serving import CHAT, user

GO = user("Go.")
SET = {"type": "object", "properties": {"v": {"type": "array", "uniqueItems": True}}}
SCRIPTS = {
    "repeater": ['{"v": [1, ', "1]}"],
    "caller": [
        "<tool_call>",
        '\n{"name": "f", "arguments": {"v": ["END", ',
        '"END"]}}\n',
        "</tool_call>",
        " END",
        " no",
    ],
    "thinker": ["<think>", "No ", "<tool_call>", " here.", "\n</think>", "Hello"],
}


@pytest.fixture(scope="module")
def server(make_cli):
    with serve_scripts(make_cli(), SCRIPTS) as running:
        yield running


def tools(**function):
    return [{"type": "function", "function": {"name": "f", "parameters": SET, **function}}]


def test_an_answer_that_breaks_its_schema_is_an_error(server):
    body = {"model": "repeater", "messages": GO, "temperature": 0}
    assert "#/v breaks `uniqueItems`" in server.refusal(CHAT, body | {"json_schema": SET})
    assert "not valid JSON" in server.refusal(CHAT, body | {"json_schema": {"type": "object"}, "stop": "]"})
    lines = server.request(CHAT, body | {"json_schema": SET, "stream": True}).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert "uniqueItems" in chunks[-1]["error"]["message"]
    assert not any(choice["finish_reason"] for chunk in chunks[:-1] for choice in chunk["choices"])
    assert server.chat(GO, model="repeater", json_schema=SET, max_tokens=1)["finish_reason"] == "length"


def test_only_a_strict_call_that_breaks_its_schema_is_an_error_and_no_stop_string_cuts_one(server):
    reply = server.chat(GO, model="caller", tools=tools(), stop="END")
    assert (reply["calls"], reply["content"]) == ([("f", '{"v":["END","END"]}')], None)
    body = {"model": "caller", "messages": GO, "temperature": 0, "tools": tools(strict=True)}
    assert "call to f does not follow its schema" in server.refusal(CHAT, body)


def test_a_marker_in_a_thought_starts_no_call_and_a_budget_closes_the_thought(server):
    reply = server.chat(GO, model="thinker", tools=tools())
    assert (reply["reasoning_content"], reply["content"], reply["calls"]) == ("No <tool_call> here.", "Hello", [])
    body = {"model": "thinker", "messages": GO, "temperature": 0, "max_tokens": 20}
    message = server.json("/v1/messages", body | {"thinking": {"type": "enabled", "budget_tokens": 2}})
    assert [block.get("thinking", block.get("text")) for block in message["content"]] == ["No", "Hello"]
