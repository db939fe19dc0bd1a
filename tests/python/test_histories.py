"""Whatever a client can put in its history gets an answer, and what can be read of it reaches the model."""

import json

import pytest
from scripted import install_scripted
from serving import CHAT, Server, user
from tiny_towers import data_of, picture

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
PICTURE = "data:image/png;base64," + data_of(picture(30, 20))
NOTE = "[Image omitted: only text can be read here]"
GO = {"role": "user", "content": "Go."}
DONE = {"role": "assistant", "content": "Done."}
# Refuses to render, and so shows in its error what it was given.
MIRROR = """{{ raise_exception('<<' + [messages, tools, reasoning_effort or none] | tojson + '>>') if mirror }}
{{ tools | tojson }}{% for m in messages %}{{ m.role }}{{ m.reasoning_content }}{{ m.content }}
{{ m.tool_calls | tojson if m.tool_calls }}{% endfor %}"""


@pytest.fixture(scope="module")
def server(make_cli):
    cli = make_cli()
    install_scripted(cli, "plain", ["All", " done."], MIRROR)
    with Server(cli, "plain") as running:
        yield running


def shown(server, path, **body):
    """The messages and the tools that the template gets, once the request is known to get an answer."""
    assert "All done." in server.request(path, {"temperature": 0, **body}).text
    message = server.refusal(path, {**body, "chat_template_kwargs": {"mirror": True}})
    messages, tools, _ = json.loads(message[message.index("<<") + 2 : message.rindex(">>")])
    return messages, {tool["function"]["name"]: tool["function"] for tool in tools or []}


def texts(server, path, **body):
    return [(message["role"], message["content"]) for message in shown(server, path, **body)[0]]


IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": PICTURE}},
    RESPONSES: {"type": "input_image", "image_url": PICTURE},
    MESSAGES: {"type": "image", "source": {"type": "base64", "data": PICTURE}},
}


def round_of_calls(path, output):
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": "a", "output": output}]
    if path == MESSAGES:
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]}
        return [call, *user([{"type": "tool_result", "tool_use_id": "a", "content": output}])]
    call = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look", "arguments": "{}"}}]}
    return [call, {"role": "tool", "tool_call_id": "a", "content": output}]


@pytest.mark.parametrize("path", IMAGES)
def test_a_text_model_refuses_a_new_picture_and_gets_a_note_for_an_old_one(server, path):
    key, image = "input" if path == RESPONSES else "messages", [IMAGES[path]]
    assert "takes text only" in server.refusal(path, {key: [GO, DONE, *user(image)]})
    assert texts(server, path, **{key: [*user(image), GO]}) == [("user", NOTE), ("user", "Go.")]
    assert texts(server, path, **{key: [GO, *round_of_calls(path, image)]})[-1] == ("tool", NOTE)
    assert texts(server, path, **{key: [GO, *round_of_calls(path, "See."), *user(image)]})[-1] == ("user", NOTE)


@pytest.mark.parametrize("path", IMAGES)
def test_empty_turns_half_a_surrogate_pair_and_a_huge_limit(server, path):
    key, limit = ("input", "max_output_tokens") if path == RESPONSES else ("messages", "max_tokens")
    for empty in [{"content": ""}, {"content": []}, {"content": None}, {}, {"content": [{"type": "text"}]}]:
        history = [{"role": role, **empty} for role in ("user", "assistant", "user")]
        assert texts(server, path, **{key: history}) == [("user", ""), ("assistant", ""), ("user", "")]
    assert texts(server, path, **{key: user("a\ud83d b\ude00")}) == [("user", "a\ufffd b\ufffd")]
    for huge in (2**31, 2**53, 2**64 - 1, 10**30):
        assert texts(server, path, **{key: [GO], limit: huge}) == [("user", "Go.")]


def test_odd_chat_messages(server):
    calls = [
        {"id": 7, "function": {"name": "", "arguments": [1]}},
        {"id": "b", "type": "custom", "custom": {"name": "sh", "input": "ls"}},
    ]
    history = [
        {"role": "user", "content": ["Go", {"text": "."}], "images": [PICTURE]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}], "tool_calls": calls},
        {"role": "tool", "tool_call_id": 7, "content": {"rows": 2}},
        {"role": "tool", "tool_call_id": "b", "content": 0},
        {"role": "assistant", "audio": {"id": "x"}},
        *user([{"type": "sticker", "name": "fox"}]),
    ]
    messages, _ = shown(server, CHAT, messages=history)
    assert [message["content"] for message in messages] == [
        f"{NOTE}\n\nGo.",
        "",
        '{"rows":2}',
        "0",
        NOTE.replace("Image", "Audio"),
        '[sticker] {"name":"fox"}',
    ]
    assert messages[1]["reasoning_content"] == "Hm."
    assert [(call["id"], call["function"]["arguments"]) for call in messages[1]["tool_calls"]] == [
        ("7", "[1]"),
        ("b", {"input": "ls"}),
    ]


def test_every_kind_of_responses_item(server):
    items = [
        {"type": "compaction", "encrypted_content": "zzz"},
        {"id": "msg_1"},
        {"type": "agent_message", "author": "lead", "content": [{"type": "input_text", "text": "Say hi."}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "One."}], "encrypted_content": "zzz"},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Two."}]},
        {"type": "image_generation_call", "id": "i", "result": "A" * 2000},
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a.c"}]},
        {"type": "function_call_output", "output": "Late."},
        {"type": "current_time_reminder", "id": "t", "current_time": "noon"},
    ]
    messages, _ = shown(server, RESPONSES, input=items)
    assert [(message["role"], message["content"]) for message in messages] == [
        *2 * [("user", "[An earlier part of this conversation is not available]")],
        ("user", '[agent_message] {"author":"lead"}\nSay hi.'),
        ("assistant", '[image_generation_call] {"result":"[data]"}'),
        ("tool", '{"output":[{"stdout":"a.c"}]}'),
        ("tool", "Late."),
        ("user", '[current_time_reminder] {"current_time":"noon"}'),
    ]
    assert messages[3]["reasoning_content"] == "One.\n\nTwo."
    assert messages[3]["tool_calls"][0]["function"] == {
        "name": "shell_call",
        "arguments": {"action": {"commands": ["ls"]}},
    }
    current = shown(server, RESPONSES, input=items, reasoning={"context": "current_turn"})[0]
    assert "reasoning_content" not in current[3]


def test_responses_items_change_the_tools(server):
    def function(name):
        return {"type": "function", "name": name}

    def update(**tools):
        return {"type": "configuration_update", "tools": tools}

    def offered(*items):
        kit = {"type": "namespace", "name": "kit", "description": "A kit.", "tools": [function("a"), function("b")]}
        return shown(server, RESPONSES, input=[GO, *items], tools=[function("a"), kit])[1]

    assert offered() == {"a": {"name": "a"}, "kit__a": {"name": "kit__a", "description": "A kit."}, "b": {"name": "b"}}
    assert list(offered({"type": "additional_tools", "tools": [function("c")]})) == ["a", "kit__a", "b", "c"]
    assert list(offered(update(remove=[{"type": "namespace", "name": "kit"}]))) == ["a"]
    entries = [{"reference": {**function("b"), "namespace": "kit"}}, {"definition": function("c")}]
    assert list(offered(update(replace=entries))) == ["b", "c"]


def test_every_kind_of_messages_block(server):
    document = {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Milk."}}
    found = {"type": "search_result", "title": "T", "source": "S", "content": [{"type": "text", "text": "Found."}]}
    searched = [
        {"type": "redacted_thinking", "data": "zzz"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "T", "encrypted_content": "z"}]},
        {"type": "tool_use", "id": "a", "name": "rm", "input": {}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": "Busy.", "status": "running"},
        {"type": "tool_result", "tool_use_id": "a", "content": "Denied.", "is_error": True},
    ]
    history = [
        *user([document, found, {"type": "document", "source": {"type": "base64", "data": "AA=="}}]),
        {"role": "system", "content": "For now.", "clear_at": "next_user_message"},
        {"role": "assistant", "content": searched},
        *user(results),
        {"role": "assistant", "content": []},
    ]
    assert texts(server, MESSAGES, messages=history) == [
        ("user", "Notes\n\nMilk.\n\nT\nS\n\nFound.\n\n" + NOTE.replace("Image", "File")),
        (
            "assistant",
            '[server_tool_use] {"name":"web_search","input":{"query":"q"}}\n\n'
            '[web_search_tool_result] {"content":[{"title":"T"}]}',
        ),
        ("tool", "Still running: Busy."),
        ("tool", "Error: Denied."),
    ]


def test_messages_blocks_change_the_tools(server):
    def offered(*turns, more=()):
        tools = [{"name": "a", "input_examples": [{"n": 1}]}, {"name": "b", "defer_loading": True}, *more]
        return shown(server, MESSAGES, messages=[GO, *turns], tools=tools)[1]

    assert offered() == {"a": {"name": "a", "description": 'Example: {"n":1}'}}
    assert list(offered(*round_of_calls(MESSAGES, [{"type": "tool_reference", "tool_name": "b"}]))) == ["a", "b"]
    assert list(offered(more=[{"type": "tool_search_tool_bm25_20251119", "name": "search"}])) == ["a", "b"]
    changes = [
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "a"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "c"}}},
    ]
    assert list(offered({"role": "system", "content": changes})) == ["c"]


def test_verbosity_is_an_instruction(server):
    expected = [("system", "Keep your answers short."), ("user", "Go.")]
    assert texts(server, CHAT, messages=[GO], verbosity="low") == expected
    assert texts(server, RESPONSES, input="Go.", text={"verbosity": "low"}) == expected
    assert texts(server, CHAT, messages=[GO], verbosity="medium") == expected[1:]


def test_truncation_drops_the_oldest_turns_only_when_asked(server):
    history = [{"role": "developer", "content": "Rule."}]
    for letter in "abc":
        history += [*user(letter * 2800), *round_of_calls(RESPONSES, "Seen.")]
    assert "too long" in server.refusal(RESPONSES, {"input": history})
    body = {"input": history, "truncation": "auto", "max_output_tokens": 9, "temperature": 0}
    kept = server.json(RESPONSES, {**body, "truncation": "disabled", "input": [history[0], *history[2:]]})
    assert server.json(RESPONSES, body)["usage"]["input_tokens"] == kept["usage"]["input_tokens"]
    assert "too long" in server.refusal(RESPONSES, {**body, "input": "q" * 9000})
