"""The cloud client, against a mock service on loopback."""

import json

import anthropic
import openai
import pytest
from cloud_mock import mock_service, streamed
from serving import CHAT, Server, tool, user

GO = user("Go.")
KEY = "sk-0123456789abcdef"
READ = tool("read", path={"type": "string"})
SOON = {"retry-after-ms": "1"}


def call(arguments):
    return {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "read", "arguments": arguments}}]}


@pytest.fixture(scope="module")
def mock():
    with mock_service() as running:
        yield running


@pytest.fixture(scope="module")
def cloud_cli(make_cli, mock):
    cli = make_cli()
    url = f"http://me:hunter2@127.0.0.1:{mock.server_port}/v1"
    cli.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY, "no_proxy": "127.0.0.1"}
    return cli


@pytest.fixture(scope="module")
def server(cloud_cli):
    with Server(cloud_cli, "openai:m") as running:
        yield running


@pytest.fixture(autouse=True)
def fresh(mock):
    mock.answers, mock.received = [], []


def sent(server, mock, path, **body):
    server.json(path, body)
    envelope = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
    assert {key: mock.received[-1].pop(key) for key in envelope} == envelope
    return mock.received[-1]


def test_it_sends_what_was_asked_and_nothing_else(server, mock):
    schema = {"name": "it", "description": "A thing.", "strict": True, "schema": {"type": "object"}}
    shape = {"type": "json_schema", "json_schema": schema}
    for fields in [
        {},
        {"temperature": 0.7, "top_p": 0.9, "seed": -5, "logit_bias": {"7": 0.1}},
        {"response_format": shape},
        {"response_format": {"type": "json_object"}},
        {"user": "u", "store": False, "service_tier": "flex", "verbosity": "low", "reasoning_effort": "xhigh"},
    ]:
        assert sent(server, mock, CHAT, messages=GO, **fields) == {"messages": GO, **fields}
    text = {"format": {"type": "json_schema", **schema}}
    assert sent(server, mock, "/v1/responses", input=GO, text=text) == {"messages": GO, "response_format": shape}
    for fields, effort in [
        ({}, None),
        ({"thinking": {"type": "adaptive"}}, None),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, "low"),
        ({"thinking": {"type": "disabled"}}, "none"),
    ]:
        expected = {"messages": GO, "max_completion_tokens": 9} | ({"reasoning_effort": effort} if effort else {})
        assert sent(server, mock, "/v1/messages", messages=GO, max_tokens=9, **fields) == expected


def test_an_earlier_call_keeps_every_digit(server, mock):
    arguments = '{"n":123456789012345678901234567890}'
    history = sent(server, mock, CHAT, messages=[*GO, {"role": "assistant", **call(arguments)}])["messages"]
    assert history[1]["tool_calls"][0]["function"]["arguments"] == arguments


def test_each_result_names_its_call(server, mock):
    old = {"role": "assistant", "function_call": {"name": "read", "arguments": "{}"}}
    history = [{"role": "tool", "tool_call_id": "x", "content": "Lost."}, old, {"role": "function", "content": "A"}]
    stray, calling, result = sent(server, mock, CHAT, messages=history)["messages"]
    assert stray == {"role": "user", "content": "Tool result:\nLost."}
    assert result["tool_call_id"] == calling["tool_calls"][0]["id"]


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_the_thought_before_a_call_goes_back_as_it_came(server, mock, key):
    mock.answers = [streamed({key: "Hm."}, call("{}"))]
    message = server.json(CHAT, {"messages": GO, "tools": [READ]})["choices"][0]["message"]
    history = [*GO, message, {"role": "tool", "tool_call_id": "a", "content": "A"}]
    assert sent(server, mock, CHAT, messages=history)["messages"][1][key] == "Hm."


def test_a_filter_a_refusal_and_the_usage_are_passed_on(server, mock, cloud_cli):
    def ask_each(answer):
        mock.answers = 3 * [answer]
        chat = server.openai.chat.completions.create(model="", messages=GO)
        *_, last = server.openai.responses.create(model="", input=GO, stream=True)
        return chat, last.response, server.anthropic.messages.create(model="", messages=GO, max_tokens=9)

    usage = {"prompt_tokens": 3, "completion_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 64}}
    filtered = streamed({"content": "Half"}, finish="content_filter", usage=usage)
    chat, response, message = ask_each(filtered)
    assert chat.choices[0].finish_reason == response.incomplete_details.reason == "content_filter"
    assert chat.usage.completion_tokens_details.reasoning_tokens == 64
    assert response.usage.output_tokens_details.reasoning_tokens == 64
    assert message.stop_reason == "refusal"
    mock.answers = [filtered]
    assert cloud_cli.json("run", "openai:m", "Go.")["finish_reason"] == "content_filter"

    chat, response, message = ask_each(streamed({"refusal": "No"}, {"refusal": "."}))
    assert (chat.choices[0].message.refusal, chat.choices[0].message.content) == ("No.", None)
    assert response.output[0].content[0].refusal == "No."
    assert (message.stop_reason, message.content[0].text) == ("refusal", "No.")


def test_half_a_call_is_cut_off_whatever_the_service_says(server, mock):
    mock.answers = 3 * [streamed(call('{"path": "a'), finish="tool_calls")]
    assert server.json(CHAT, {"messages": GO})["choices"][0]["finish_reason"] == "length"
    response = server.json("/v1/responses", {"input": GO})
    assert response["status"] == response["output"][0]["status"] == "incomplete"
    message = server.json("/v1/messages", {"messages": GO})
    assert (message["stop_reason"], message["content"]) == ("max_tokens", [])


def test_a_late_error_ends_each_kind_of_stream(server, mock):
    text = streamed({"content": "Half"}, call("{}"), error={"message": "it broke"})[2]
    mock.answers = 4 * [(200, {}, text)]
    with pytest.raises(openai.APIError, match="it broke"):
        list(server.openai.chat.completions.create(model="", messages=GO, stream=True))
    assert server.request(CHAT, {"messages": GO, "stream": True}).text.endswith("data: [DONE]\n\n")
    with pytest.raises(anthropic.APIError, match="it broke"):
        list(server.anthropic.messages.create(model="", messages=GO, max_tokens=9, stream=True))
    *events, last = server.openai.responses.create(model="", input=GO, stream=True)
    assert (last.type, [item.status for item in last.response.output]) == (
        "response.failed",
        ["completed", "incomplete"],
    )
    assert "it broke" in last.response.error.message
    assert [event.item.type for event in events if event.type == "response.output_item.done"] == ["message"]
    assert len(mock.received) == 4


@pytest.mark.parametrize(
    ("failures", "status", "tries"),
    [
        ([(408, SOON), (409, SOON)], 200, 3),
        ([(429, {"Retry-After": "0.001"}), (503, SOON)], 200, 3),
        ([None], 200, 2),
        ([(400, {"x-should-retry": "true", **SOON})], 200, 2),
        (3 * [(429, SOON)], 429, 3),
        ([(400, SOON)], 400, 1),
        ([(500, {"x-should-retry": "false"})], 502, 1),
        ([(429, {"Retry-After": "121"})], 429, 1),
        ([(503, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})], 502, 1),
    ],
)
def test_it_retries_as_openais_client_does(server, mock, failures, status, tries):
    mock.answers = [failure and (*failure, "{}") for failure in failures]
    assert (server.request(CHAT, {"messages": GO}).status, len(mock.received)) == (status, tries)


def test_an_error_shows_no_secret(server, mock):
    mock.answers = [(401, {}, json.dumps({"error": {"message": f"{KEY} is wrong"}}))]
    message = server.refusal(CHAT, {"messages": GO}, status=502)
    assert "* is wrong" in message
    assert not any(secret in message + server.log for secret in (KEY, "hunter2"))
