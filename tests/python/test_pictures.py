"""Pictures through the server and `coppice chat`, on small random models."""

import json

import ollama
import pytest
from cloud_mock import mock_service
from serving import CHAT, Server, user
from tiny_towers import TinySeer, asking, data_of, part_of, picture

ONE, OTHER = picture(100, 90), picture(100, 90, 1)
GREEDY = {"temperature": 0, "max_tokens": 6, "ignore_eos": True, "logprobs": True}


@pytest.fixture(scope="module")
def store(make_cli, tmp_path_factory):
    cli = make_cli()
    for family in ("gemma4_moe", "qwen3_5"):
        cli("pull", TinySeer(family, tmp_path_factory.mktemp(family)).folder, "--name", family)
    return cli


@pytest.fixture(scope="module")
def server(store):
    with Server(store, "gemma4_moe", "--threads", 1, "--temperature", 0, "--max-tokens", 6, "--ignore-eos") as running:
        yield running


def answer(server, messages):
    """Its tokens with their logprobs, and the sizes of its prompt and of what was cached."""
    reply = server.json(CHAT, {"messages": messages, **GREEDY})
    usage = reply["usage"]
    return reply["choices"][0]["logprobs"], usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("model", ["gemma4_moe", "qwen3_5"])
def test_the_cache_knows_a_picture_by_its_content(store, model):
    lead = "ab" * 300
    later = [*asking(lead, ONE, "Well?"), {"role": "assistant", "content": "Yes."}, *asking(OTHER, "And?")]
    with Server(store, model) as cold:
        expected = [answer(cold, later)[0], answer(cold, asking("ba", OTHER))[0]]
    with Server(store, model, "--prefix-cache", "100M") as warm:
        one, size, _ = answer(warm, asking(lead, ONE, "Well?"))
        other, same_size, cached = answer(warm, asking(lead, OTHER, "Well?"))
        assert other != one and same_size == size and cached < 320
        got, _, cached = answer(warm, later)
        assert got == expected[0] and cached > size - 12
        assert answer(warm, asking("ba", OTHER))[0] == expected[1]
    with Server(store, model, "--prefix-cache", "100M") as restarted:
        assert answer(restarted, asking(lead, picture(100, 90, 2), "Well?"))[2] < 320
        got, _, cached = answer(restarted, later)
        assert got == expected[0] and cached >= 256


def test_every_protocol_gives_the_same_answer(server):
    data, address = data_of(ONE), part_of(ONE)["image_url"]["url"]
    reply = server.json(CHAT, {"messages": asking(ONE, "Well?")})
    text, tokens = reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]
    assert tokens > 64 and server.chat(asking(OTHER, "Well?"), max_tokens=6)["content"] != text

    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    messages = user([block, {"type": "text", "text": "Well?"}])
    assert server.anthropic.messages.create(model="m", max_tokens=6, messages=messages).content[0].text == text
    assert server.anthropic.messages.count_tokens(model="m", messages=messages).input_tokens == tokens
    parts = [{"type": "input_image", "image_url": address}, {"type": "input_text", "text": "Well?"}]
    assert server.openai.responses.create(model="m", input=user(parts)).output_text == text
    client = ollama.Client(server.url)
    assert client.chat("m", [{"role": "user", "content": "Well?", "images": [data]}]).message.content == text
    assert client.generate("m", "Well?", images=[data]).response == text
    assert "vision" in client.show("m").capabilities and server.json("/props")["modalities"]["vision"]


def test_a_tools_picture_is_seen_in_every_protocol(server):
    def sizes(image):
        address = part_of(image)["image_url"]["url"]
        call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        chat = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": [part_of(image)]},
        ]
        block = {"type": "image", "source": {"type": "base64", "data": data_of(image)}}
        blocks = [{"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]}]
        blocks += user([{"type": "tool_result", "tool_use_id": "c", "content": [block]}])
        items = [{"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}]
        items += [
            {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image", "image_url": address}]}
        ]
        return {
            server.json(CHAT, {"messages": user("Go") + chat})["usage"]["prompt_tokens"],
            server.json("/v1/messages/count_tokens", {"messages": user("Go") + blocks})["input_tokens"],
            server.json("/v1/responses/input_tokens", {"input": user("Go") + items})["input_tokens"],
        }

    (square,), (wide,) = sizes(picture(50, 50)), sizes(picture(700, 10))
    assert wide - square == 70 - 64


def test_only_data_is_taken_and_marks_in_a_text_stay_text(server, tmp_path):
    ONE.save(tmp_path / "a.png")
    with mock_service() as service:
        for address in (
            f"http://127.0.0.1:{service.server_port}/a.png",
            (tmp_path / "a.png").as_uri(),
            str(tmp_path / "a.png"),
        ):
            part = {"type": "image_url", "image_url": {"url": address}}
            assert "not sent as Base64 data" in server.refusal(CHAT, {"messages": user([part])})
    cut = {"type": "image_url", "image_url": {"url": part_of(ONE)["image_url"]["url"][:202]}}
    assert "messages[0].content[0].image_url.url: the picture is cut" in server.refusal(CHAT, {"messages": user([cut])})
    prompt = server.json("/apply-template", {"messages": [*user([cut]), *user("Go")]})["prompt"]
    assert "[Image omitted: the picture is cut" in prompt
    typed = "<|image|><pad><image|>"
    assert answer(server, asking(typed, ONE))[1] - answer(server, asking(ONE))[1] == len(typed)


def test_chat_keeps_pictures_in_a_saved_chat(store, tmp_path):
    ONE.save(tmp_path / "my picture.png")
    flags = ["--temperature", 0, "--max-tokens", 6, "--ignore-eos"]
    expected = store("run", "qwen3_5", "Well?", "--image", tmp_path / "my picture.png", *flags).stdout
    typed = f"/image {tmp_path}/none.png\n/image {tmp_path}/my\\ picture.png\nWell?\n/save seen\n"
    result = store("chat", "qwen3_5", *flags, stdin=typed, check=False)
    assert result.stdout.strip() == expected.strip() and "none.png" in result.stderr
    (saved,) = (store.home / "chats").glob("*.json")
    assert json.loads(saved.read_text())["messages"][0]["images"] == [part_of(ONE)["image_url"]["url"]]
    store("chat", "--resume", "seen", *flags, stdin="And?\n")
    assert json.loads(saved.read_text())["messages"][3]["window"]["tokens"] > 140


def test_a_cloud_model_gets_a_users_pictures_and_else_notes(cli, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps([*asking(ONE, "Well?"), {"role": "assistant", "content": "Yes."}]))
    with mock_service((400, {}, '{"error": {"message": "text only"}}')) as service:
        env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{service.server_port}/v1", "no_proxy": "*"}
        assert cli("run", "openai:m", "Go", "--messages-file", tmp_path / "chat.json", env=env).stdout.strip() == "Hi"
    first, second = (body["messages"][0]["content"] for body in service.received)
    assert first == [part_of(ONE), part_of("Well?")] and second.startswith("[Image omitted")
