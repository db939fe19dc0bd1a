"""The routes, through the official clients, on a real model."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import anthropic
import jsonschema
import openai
import pydantic
import pytest
from serving import CHAT, Server, tool, user, wait_for

ASK = user("What is the capital of France?")
GREEDY = {"model": "any", "temperature": 0}
STORY = {"messages": user("Tell a long story."), "ignore_eos": True, "max_tokens": 3000, "stream": True}


@pytest.fixture(scope="module")
def server(small):
    with Server(small, "small", "--ctx", 4096) as running:
        yield running


def test_every_protocol_gives_the_command_lines_text(server, small):
    run = small.json("run", "small", ASK[0]["content"], "--temperature", 0, "--max-tokens", 24)
    text = run["text"]
    assert "Paris" in text
    assert server.chat(ASK, unknown_field=1, top_p=None, tools=None)["content"] == text
    assert (
        server.openai.chat.completions.create(messages=ASK, max_tokens=24, **GREEDY).choices[0].message.content == text
    )

    completion = {"prompt": run["prompt_tokens"], "max_tokens": 24, **GREEDY}
    assert server.openai.completions.create(**completion).choices[0].text == text
    lenient = server.openai.copy(
        _extra_kwargs={"_strict_response_validation": False}
    )  # Its chunk's type allows no null.
    assert "".join(chunk.choices[0].text for chunk in lenient.completions.create(stream=True, **completion)) == text

    response = {"input": ASK[0]["content"], "max_output_tokens": 24, **GREEDY}
    assert server.openai.responses.create(**response).output_text == text
    with server.openai.responses.stream(**response) as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == text
        assert stream.get_final_response().usage.output_tokens == len(run["tokens"])

    message = {"model": "any", "messages": ASK, "max_tokens": 24, "extra_body": {"temperature": 0}}
    assert server.anthropic.messages.create(**message).content[0].text == text
    with server.anthropic.messages.stream(**message) as stream:
        assert "".join(stream.text_stream) == text
    assert server.anthropic.messages.count_tokens(model="any", messages=ASK).input_tokens == len(run["prompt_tokens"])


def test_models_health_metrics_and_tokens(server):
    (model,) = server.openai.models.list()
    assert (model.id, model.max_model_len) == ("small", 4096)
    assert server.openai.models.retrieve("small") == model
    assert [entry.id for entry in server.anthropic.models.list()] == ["small"]
    assert server.json("/health") == {"status": "ok"}
    before = server.metric("generated_tokens_total")
    server.chat(ASK, max_tokens=3)
    assert server.metric("generated_tokens_total") == before + 6
    assert server.json("/detokenize", server.json("/tokenize", {"content": "héllo"})) == {"content": "héllo"}


def test_choices_stops_bias_and_logprobs(server):
    create = server.openai.chat.completions.create
    options = {"model": "any", "messages": user("Invent a word."), "temperature": 1.5, "max_tokens": 8}
    both = create(n=2, seed=5, **options)
    texts = [choice.message.content for choice in both.choices]
    assert texts == [create(seed=seed, **options).choices[0].message.content for seed in (5, 6)]
    assert texts[0] != texts[1]
    *_, last = create(n=2, seed=5, stream=True, stream_options={"include_usage": True}, **options)
    assert (last.choices, last.usage.total_tokens) == ([], both.usage.total_tokens)

    text = server.chat(ASK)["content"]
    assert server.chat(ASK, stop="Paris")["content"] == text[: text.index("Paris")]
    stopped = server.anthropic.messages.create(
        model="any", messages=ASK, max_tokens=24, stop_sequences=["Paris"], extra_body={"temperature": 0}
    )
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "Paris")

    (paris,) = server.json("/tokenize", {"content": " Paris"})["tokens"]
    assert " Paris" not in server.chat(ASK, logit_bias={paris: -100})["content"]
    assert server.chat(ASK, logit_bias={paris: 100}, max_tokens=2)["content"] == " Paris Paris"

    tokens = create(messages=ASK, logprobs=True, top_logprobs=20, max_tokens=4, **GREEDY).choices[0].logprobs.content
    assert text.startswith("".join(token.token for token in tokens))
    for token in tokens:
        assert (token.token, token.logprob) == (token.top_logprobs[0].token, token.top_logprobs[0].logprob)
        assert 0.8 < sum(math.exp(other.logprob) for other in token.top_logprobs) < 1.0001
    batch = server.openai.completions.create(prompt=["One, two,", "A, B,"], logprobs=2, max_tokens=2, **GREEDY)
    assert [choice.logprobs.tokens[0] for choice in batch.choices] == [" three", " C"]


def test_an_assistants_last_message_is_continued(server):
    messages = [*ASK, {"role": "assistant", "content": "The capital of France is"}]
    reply = server.anthropic.messages.create(model="", messages=messages, max_tokens=1, extra_body={"temperature": 0})
    assert reply.content[0].text == " Paris"


class Pet(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=12)
    legs: int = pydantic.Field(ge=0, le=8)
    is_friendly_to_children: bool


SCHEMAS = [
    Pet.model_json_schema(),
    {"type": "array", "items": {"enum": ["red", "grün", 3, None]}, "minItems": 2, "maxItems": 4},
    {"type": "object", "properties": {"zip": {"type": "string", "pattern": "^[0-9]{5}$"}}, "required": ["zip"]},
    {"anyOf": [{"$ref": "#/$defs/n"}, {"const": "x"}], "$defs": {"n": {"type": "integer", "minimum": 7, "maximum": 9}}},
]


def test_output_follows_its_schema(server):
    for seed, schema in enumerate(2 * SCHEMAS):
        shape = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
        reply = server.chat(user("Describe a pet."), response_format=shape, temperature=2, seed=seed, max_tokens=150)
        assert reply["finish_reason"] == "stop"
        jsonschema.validate(json.loads(reply["content"]), schema)

    asked = user('Answer with {"a": 1} and nothing else.')
    assert json.loads(server.chat(asked, response_format={"type": "json_object"})["content"]) == {"a": 1}
    assert server.chat(ASK, grammar='root ::= "yes" | "no"')["content"] in ("yes", "no")
    assert server.openai.responses.parse(input="A pet.", text_format=Pet, **GREEDY).output_parsed.legs <= 8
    config = {"format": {"type": "json_schema", "schema": SCHEMAS[0]}}
    Pet.model_validate_json(
        server.anthropic.messages.create(model="", messages=ASK, max_tokens=150, output_config=config).content[0].text
    )


def test_text_that_a_grammar_forces_is_drafted(small):
    sentence = "The city lies on a river and has many old bridges"
    request = json.dumps({"messages": ASK, "json_schema": {"const": sentence}, "temperature": 0})
    reply = small.json(
        "run", "small", "--messages-file", "/dev/stdin", "--draft", "lookup", "--tree-size", 16, stdin=request
    )
    assert json.loads(reply["text"]) == sentence
    assert reply["target_passes"] <= len(reply["tokens"]) / 2


def test_a_seeded_request_is_the_same_alone_or_in_a_batch_cached_or_cold(server, small):
    prompts = [f"Write {index} lines about {topic}." for index, topic in enumerate(["rain", "code", "cats", "tea"])]
    settings = {"temperature": 0.9, "seed": 3, "max_tokens": 40, "presence_penalty": 0.5}
    with ThreadPoolExecutor(4) as pool:
        batched = list(pool.map(lambda prompt: server.chat(user(prompt), **settings)["content"], prompts))
    flags = [word for name, value in settings.items() for word in ("--" + name.replace("_", "-"), value)]
    assert batched == [small.json("run", "small", prompt, "--draft", "off", *flags)["text"] for prompt in prompts]


def test_the_cache_survives_a_billing_line_and_a_side_request(server):
    def ask(stamp):
        texts = [f"x-anthropic-billing-header: cch={stamp};", "Be brief. " * 60]
        system = [{"type": "text", "text": text} for text in texts]
        return server.anthropic.messages.create(model="", system=system, messages=ASK, max_tokens=2).usage

    first = ask("1a2b3")
    server.chat(user("Name this chat."))
    second = ask("9f8e7")
    assert second.input_tokens == 1
    assert second.cache_read_input_tokens == first.input_tokens + first.cache_read_input_tokens - 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_larger_than_the_window_is_refused_in_the_words_that_agents_match(server, stream):
    long = user("q" * 300_000)
    with pytest.raises(openai.BadRequestError, match=r"has \d+ tokens.*maximum context length is 4096") as refusal:
        server.openai.chat.completions.create(model="", messages=long, stream=stream)
    assert refusal.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        server.anthropic.messages.create(model="", messages=long, max_tokens=1, stream=stream)


def test_bad_fields_are_refused_by_name(server):
    image = {"type": "image_url", "image_url": {"url": "file:///etc/passwd"}}
    deep = json.loads('{"items":' * 60 + "{}" + "}" * 60)
    for fields, name in [
        ({"messages": user([image])}, "image_url"),
        ({"temperature": "hot"}, "temperature"),
        ({"stream": "yes"}, "stream"),
        ({"model": 5}, "model"),
        ({"modalities": ["audio"]}, "modalities"),
        ({"logit_bias": {"99999999": 1}}, "logit_bias"),
        ({"tools": [tool("f")], "tool_choice": {"type": "function", "function": {"name": "g"}}}, "declared tool"),
        ({"json_schema": {"type": "string", "pattern": "(" * 10_000 + ")" * 10_000}}, "pattern"),
        ({"json_schema": {"$ref": "http://127.0.0.1:9/x"}}, "$ref"),
        ({"json_schema": {"type": "thing"}}, "thing"),
        ({"json_schema": deep}, "48 levels"),
        ({"json_schema": {"description": "x" * 200_000}}, "131072 bytes"),
        ({"json_schema": {"type": "array", "items": {"$ref": "#"}, "minItems": 1}}, "finite size"),
        ({"grammar": "root ::= root", "stream": False}, "no token"),
        ({"grammar": "root ::= ("}, "grammar"),
    ]:
        assert name in server.refusal(CHAT, {"messages": ASK, "stream": True, **fields})
    assert "previous_response_id" in server.refusal("/v1/responses", {"input": "", "previous_response_id": "r"})
    picture = {"messages": user([{"type": "image", "source": {}}]), "max_tokens": 1}
    assert server.json("/v1/messages", picture, status=400)["type"] == "error"
    assert "99999999" in server.refusal("/v1/completions", {"prompt": [99999999], "echo": True, "stream": True})
    for body, words in [(b"{", "not valid JSON"), (b"[]", "object"), (b"[" * 9999, "128 levels"), (b'"\xff"', "JSON")]:
        assert words in server.refusal(CHAT, body)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_work(server, stream):
    before = server.metric("cancelled_replies_total")
    connection = server.open(CHAT, {**STORY, "stream": stream})
    wait_for(lambda: server.metric("requests_running") == 1)
    connection.close()
    wait_for(lambda: server.metric("cancelled_replies_total") == before + 1)
    assert server.metric("requests_running") == 0


def test_a_waiting_stream_gets_headers_and_pings_and_a_full_queue_refuses(small):
    with Server(small, "small", "--parallel", 1, "--queue", 1) as server:
        running = server.open(CHAT, STORY).getresponse()
        waiting = server.open("/v1/messages", STORY).getresponse()
        assert "queue is full" in server.refusal(CHAT, STORY, status=429)
        names = (line for line in waiting if line.startswith(b"event:"))
        assert [next(names), next(names)] == [b"event: message_start\n", b"event: ping\n"]
        server.process.terminate()
        assert b"the server is stopping" in running.read()
        assert server.process.wait(60) == 0


def test_a_cloud_model_goes_through_the_same_commands(server, small, tmp_path):
    env = {"OPENAI_BASE_URL": f"{server.url}/v1/", "OPENAI_API_KEY": "k"}
    flags = ["--temperature", 0, "--max-tokens", 12]
    turns = "Name a colour.\nAnd another.\n"
    assert (
        small("chat", "openai:x", *flags, stdin=turns, env=env).stdout
        == small("chat", "small", *flags, stdin=turns).stdout
    )
    request = {"messages": ASK, "tools": [tool("rate", stars={"enum": [5]})], "tool_choice": "required"}
    (tmp_path / "r.json").write_text(json.dumps({**request, "parallel_tool_calls": False, "temperature": 0}))
    (call,) = small.json("run", "openai:x", "--messages-file", tmp_path / "r.json", env=env)["tool_calls"]
    assert call["function"] == {"name": "rate", "arguments": '{"stars":5}'}
    assert "prompt is too long" in small.error("run", "openai:x", "q " * 9000, env=env)
    assert "OPENAI_API_KEY" in small.error("run", "openai:x", "Hi", env=dict.fromkeys(env, ""))
    before = server.metric("prompt_tokens_total")
    small("run", "small", "Hi", *flags, env=env)
    assert server.metric("prompt_tokens_total") == before
