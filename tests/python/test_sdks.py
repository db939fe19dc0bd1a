"""The SDKs, installed from the build into a folder of their own, and the examples."""

import asyncio
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from cloud_mock import mock_service, streamed
from conftest import ROOT
from reciter import ANSWER, THOUGHT, write_reciter
from serving import Server
from tiny_towers import TinySeer, picture

QUESTION = "What is the capital of France?"
# Its last token sets the reciter off: on a call if there are tools and no result yet, and else on a thought.
TEMPLATE = """{# <tool_call> #}{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}<|im_end|>{% endfor %}<|im_start|>assistant
{{ '<think></think>?' if tools and messages[-1].role != 'tool' else '<think>' }}"""
CALL = ["?", "<tool_call>", '\n{"name": "weather", "arguments": {"city": "Oslo"}}\n', "</tool_call>", "<|im_end|>"]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def use_service(service, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{service.server_port}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def app(bin_dir, tmp_path_factory):
    """A folder with the examples, a prefix, and the Python and Node packages."""
    app = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("sdks") / "app")
    run("cmake", "--install", bin_dir.parent, "--prefix", app / "prefix")
    run("cmake", "--install", bin_dir.parent, "--component", "python", "--prefix", app)
    run("cmake", "--install", bin_dir.parent, "--component", "node", "--prefix", app / "node_modules/coppice")
    return app


@pytest.fixture(scope="module")
def coppice(app):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(app)
        return importlib.import_module("coppice")


@pytest.fixture(scope="module")
def reciter(make_cli, tmp_path_factory):
    """A store with a model named reciter, whose checkpoint is in `folder`."""
    cli = make_cli()
    cli.folder = tmp_path_factory.mktemp("reciter")
    script = dict([*pairwise(CALL), *pairwise(["<think>", THOUGHT, "</think>", ANSWER, "<|im_end|>"])])
    write_reciter(cli.folder, TEMPLATE, script)
    cli("pull", cli.folder, "--name", "reciter", "--quant", "f16")
    return cli


@pytest.fixture
def recite(coppice, reciter):
    return lambda model="reciter", **options: coppice.ChatSession(
        model, **{"home": reciter.home, "device": "cpu", "threads": 1, "temperature": 0, **options}
    )


@pytest.fixture(scope="module")
def talk(coppice, small):
    """Opens sessions with SmolLM2, which stays loaded meanwhile."""
    options = {"home": small.home, "device": "cpu", "temperature": 0}
    with coppice.ChatSession("small", **options):
        yield lambda: coppice.ChatSession("small", **options)


@pytest.fixture(scope="module")
def expected(small):
    return small.json("run", "small", QUESTION, "--temperature", 0, "--max-tokens", 48)


def test_python_gives_the_clis_tokens_in_each_way(talk, expected):
    session = talk()
    reply = session.reply(QUESTION, max_tokens=48)
    assert (reply.text, reply.tokens, reply.finish_reason) == (expected["text"], expected["tokens"], "stop")
    assert (reply.prompt_tokens, reply.reply_tokens) == (len(expected["prompt_tokens"]), len(reply.tokens))
    assert reply.tokens_per_second == pytest.approx((reply.reply_tokens - 1) / reply.decode_seconds)
    assert session.messages == [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": reply.text}]
    session.reset()
    assert "".join(session.stream(QUESTION)) == reply.text

    async def pieces():
        return [piece async for piece in talk().stream(QUESTION)]

    async def both():
        return await asyncio.gather(pieces(), talk().reply_async(QUESTION))

    streamed, whole = asyncio.run(both())
    assert (len(streamed) > 1, "".join(streamed), whole.tokens) == (True, reply.text, reply.tokens)


def test_python_stops_a_reply_in_each_way(coppice, talk):
    session = talk()
    for _ in session.stream(QUESTION, ignore_eos=True):
        break
    assert session.messages[-1]["role"] == "assistant"

    for stop in (session.cancel, session.close):
        stream = session.stream("Go on.", ignore_eos=True)
        first = next(stream)
        with ThreadPoolExecutor() as pool:
            assert pool.submit(session.reply, "Me too").exception().code == "busy"
            rest = pool.submit("".join, stream)
            stop()
        assert (first + rest.result(), stream.reply.finish_reason) == (stream.reply.text, "cancelled")
    with pytest.raises(coppice.Error, match="the session is closed"):
        session.reply("Hi")

    async def impatient(session):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.reply_async(QUESTION, ignore_eos=True), 0.05)
        return await session.reply_async("Hi", max_tokens=1)

    assert asyncio.run(impatient(talk())).finish_reason == "length"


INTERRUPTED = """
import os, signal, sys, threading, coppice
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
session = coppice.ChatSession("small", ignore_eos=True)
session.load()
if os.fork() == 0:
    try:
        session.reply("Hi")
    except coppice.Error as error:
        print(error.code)
    sys.exit()
os.wait()
try:
    threading.Timer(0.1, print, ["ready"]).start()
    session.reply("Hi")
except KeyboardInterrupt:
    print(session.reply("Hi", max_tokens=1).finish_reason)
unfinished = session.stream("Hi")
next(unfinished)
"""


def test_python_survives_a_fork_ctrl_c_and_exit_in_mid_stream(app, small):
    command = [sys.executable, "-u", "-c", INTERRUPTED]
    with subprocess.Popen(command, cwd=app, env=small.env, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert [child.stdout.readline() for _ in range(2)] == ["closed\n", "ready\n"]
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=60)[0], child.returncode) == ("length\n", 0)
        finally:
            child.kill()


FORKED_WHILE_BUSY = """
import os, signal, threading, coppice
def turn():
    return coppice.ChatSession("reciter", threads=1, context=64).reply("Hi", max_tokens=1).finish_reason
def keep_busy():
    while not done.is_set():
        turn()
done = threading.Event()
kept = coppice.ChatSession("reciter", threads=1, context=64)
kept.reply("Hi")
threads = [threading.Thread(target=keep_busy) for _ in range(3)]
for thread in threads:
    thread.start()
statuses = set()
for _ in range(60):
    if os.fork() == 0:
        signal.alarm(30)
        try:
            kept.reply("Hi")
        except coppice.Error as error:
            os._exit((error.code, turn()) != ("closed", "length"))
        os._exit(2)
    statuses.add(os.wait()[1])
done.set()
print(statuses)
"""


def test_a_child_of_a_busy_process_opens_its_own_session(app, reciter):
    assert run(sys.executable, "-c", FORKED_WHILE_BUSY, cwd=app, env=reciter.env) == "{0}\n"


def test_python_describes_and_calls_plain_functions(coppice, recite):
    def weather(city: Annotated[str, "A name"], unit: Literal["C", "F"] = "C", days: list[int] | None = None):
        """Today's weather."""
        return {"city": city, "degrees": 17}

    tool = coppice.Tool.of(weather)
    assert (tool.name, tool.description, tool.parameters["required"]) == ("weather", "Today's weather.", ["city"])
    assert tool.parameters["properties"] == {
        "city": {"type": "string", "description": "A name"},
        "unit": {"enum": ["C", "F"]},
        "days": {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]},
    }
    session, thoughts = recite(tools=[weather]), []
    assert (list(session.stream("Weather?", on_thought=thoughts.append)), thoughts) == ([ANSWER], [THOUGHT])
    _, asked, result, _ = session.messages
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert json.loads(result["content"]) == {"city": "Oslo", "degrees": 17}
    assert recite(messages=session.messages).messages[2:] == session.messages[2:]

    async def later(city):
        await asyncio.sleep(0)
        return city

    session = recite(tools=[coppice.Tool("weather", "", tool.parameters, later)])
    assert (asyncio.run(session.reply_async("Weather?")).text, session.messages[2]["content"]) == (ANSWER, "Oslo")
    with pytest.raises(TypeError, match="asynchronous"):
        session.reply("Weather?")

    session = recite(tools=[coppice.Tool("weather", "", tool.parameters, lambda town: town)])
    session.reply("Weather?")
    assert session.messages[2]["content"].startswith("error: missing a required argument")


class City(Enum):
    OSLO = "Oslo"
    ROME = "Rome"


@dataclass
class Route:
    """A journey.

    Attributes:
        start: Where it begins.
    """

    start: City
    at: tuple[int, float] = (0, 0)
    onward: list["Route"] = field(default_factory=list)


class Stop(pydantic.BaseModel):
    city: City
    nights: int = pydantic.Field(ge=1, le=9)


class Trip(pydantic.BaseModel):
    first: Stop


def test_python_reads_a_docstrings_arguments(coppice):
    def plan(city: str, days: int = 1, quiet: bool = False):
        """Plans a stay.

        Args:
            city (str): Its name,
                note: in English.

            days:
                How long (whole days): at most 9.

        Returns:
            A plan.
        """

    tool = coppice.Tool.of(plan)
    assert tool.description == "Plans a stay.\n\nReturns:\n    A plan."
    assert [member.get("description") for member in tool.parameters["properties"].values()] == [
        "Its name, note: in English.",
        "How long (whole days): at most 9.",
        None,
    ]


def test_python_gives_tools_their_types_and_writes_their_results(coppice, recite, monkeypatch):
    def weather(city: City):
        return [Route(city), Stop(city=city, nights=2), city]

    session = recite(tools=[weather])
    session.reply("Weather?")
    written = [{"start": "Oslo", "at": [0, 0], "onward": []}, {"city": "Oslo", "nights": 2}, "Oslo"]
    assert json.loads(session.messages[2]["content"]) == written

    def book(trip: Trip, route: Route | None):
        booked.append((trip, route))

    booked = []
    good = {
        "trip": {"first": {"city": "Rome", "nights": 2}},
        "route": {"start": "Oslo", "onward": [{"start": "Rome", "at": [1, 2.5]}]},
    }
    wrong = [
        good | {"trip": {"first": {"city": "Rome", "nights": 0}}},
        good | {"route": {"start": "Oslo", "onward": [{"start": "Paris"}]}},
        good | {"route": {"start": "Oslo", "at": [1]}},
        good | {"route": {"begin": "Oslo"}},
    ]
    parameters = coppice.Tool.of(book).parameters
    assert [jsonschema.Draft202012Validator(parameters).is_valid(one) for one in [good, *wrong]] == [True] + [False] * 4
    assert "Where it begins." in json.dumps(parameters)
    calls = [
        {"index": index, "id": str(index), "function": {"name": "book", "arguments": json.dumps(arguments)}}
        for index, arguments in enumerate([good, *wrong])
    ]
    with mock_service(streamed({"tool_calls": calls}, finish="tool_calls")) as service:
        use_service(service, monkeypatch)
        session = coppice.ChatSession("openai:any", tools=[book], max_tool_rounds=1)
        session.reply("Book it.")
    assert booked.pop() == (
        Trip(first=Stop(city=City.ROME, nights=2)),
        Route(City.OSLO, onward=[Route(City.ROME, (1, 2.5))]),
    )
    results = [message["content"] for message in session.messages[2:7]]
    assert [result.startswith("error: ") for result in results] == [False] + [True] * 4
    assert ("nights" in results[1], "route does not fit" in results[2]) == (True, True)


def test_python_answers_in_a_type(talk):
    @dataclass
    class Capital:
        city: City
        coastal: bool

    for kind in (City, Capital, Trip):
        reply = talk().reply("What is the capital of Italy?", schema=kind, max_tokens=64)
        assert reply.parsed == pydantic.TypeAdapter(kind).validate_json(reply.text)
    assert json.loads(json.dumps(asdict(reply)))["text"] == reply.text
    with pytest.raises(ValueError, match="finish_reason is length"):
        _ = talk().reply("Hi", schema=Route, max_tokens=2).parsed
    with pytest.raises(TypeError, match="complex"):
        talk().reply("Hi", schema=list[complex])


def test_python_takes_a_list_of_messages(coppice, recite):
    session = recite()
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert (session.reply(messages).text, session.messages[:-1]) == (ANSWER, messages)
    with pytest.raises(coppice.Error, match=r"messages\[0\]"):
        session.reply(["Hi"])
    assert len(session.messages) == 3


def test_python_pulls_lists_and_removes_models(coppice, reciter, cli):
    seen = []
    assert coppice.pull_model(reciter.folder, home=cli.home, name="b", quant="q8", on_progress=seen.append) == "b"
    assert seen[-1].done_bytes == seen[-1].total_bytes > 0
    assert asyncio.run(coppice.pull_model_async(reciter.folder, home=cli.home, name="a")) == "a"
    listed = [coppice.Model(m["model"], m["source"], m["quant"], m["bytes"]) for m in cli.json("list")["models"]]
    assert (coppice.list_models(home=cli.home), [model.quant for model in listed]) == (listed, ["q4", "q8"])
    coppice.remove_model("a", home=cli.home)
    assert coppice.list_models(home=cli.home) == listed[1:]
    with pytest.raises(coppice.Error, match="no model named a"):
        coppice.remove_model("a", home=cli.home)


def test_python_raises_its_normal_errors(coppice, recite):
    def weather(city: str):
        raise LookupError(city)

    session = recite(tools=[weather])
    with pytest.raises(LookupError, match="Oslo"):
        session.reply("Weather?")
    with pytest.raises(ZeroDivisionError):
        list(session.stream("Hi", tool_choice="none", on_thought=lambda _: 1 / 0))
    for message, error in [(None, TypeError), (b"Hi", TypeError), ("\ud800", UnicodeEncodeError)]:
        with pytest.raises(error):
            session.reply(message)
    with pytest.raises(coppice.Error, match="max_token") as raised:
        session.reply("Hi", max_token=1)
    assert raised.value.code == "invalid_argument"
    with pytest.raises(coppice.Error, match="NUL"):
        recite("reciter\0other")
    assert session.reply("Hi", tool_choice="none").text == ANSWER


def test_python_fetches_on_first_use(recite, reciter, cli, hub, monkeypatch):
    hub.publish({file.name: file.read_bytes() for file in reciter.folder.iterdir()})
    monkeypatch.delenv("HF_TOKEN", raising=False)
    for name in ("HF_ENDPOINT", "HF_HOME", "no_proxy"):
        monkeypatch.setenv(name, cli.env[name])
    seen = []
    session = recite(hub.repo, home=cli.home, on_progress=seen.append)
    assert hub.requests == []
    assert session.reply("Hi").text == ANSWER
    assert (seen[-1].model, seen[-1].done_bytes) == (hub.repo, seen[-1].total_bytes)
    with pytest.raises(ZeroDivisionError), recite(reciter.folder, home=cli.home, on_progress=lambda _: 1 / 0) as other:
        other.load()


def test_python_calls_tools_for_a_cloud_model(coppice, reciter, monkeypatch):
    def weather(city: str):
        return f"Rain in {city}"

    with Server(reciter, "reciter") as server:
        for name, value in {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "", "no_proxy": "*"}.items():
            monkeypatch.setenv(name, value)
        session = coppice.ChatSession("openai:any", tools=[weather], temperature=0)
        reply = session.reply("Weather?")
    assert (reply.text, reply.thought, reply.tokens) == (ANSWER, THOUGHT, [])
    assert session.messages[2]["content"] == "Rain in Oslo"
    with pytest.raises(coppice.Error) as raised:
        session.reply("Still there?")
    assert (raised.value.code, len(session.messages)) == ("network", 4)


def test_python_runs_no_call_of_a_filtered_reply(coppice, monkeypatch):
    def weather():
        pytest.fail("it ran")

    call = {"id": "a", "function": {"name": "weather", "arguments": "{}"}}
    with mock_service(streamed({"content": "Half", "tool_calls": [call]}, finish="content_filter")) as service:
        use_service(service, monkeypatch)
        reply = coppice.ChatSession("openai:filtered", tools=[weather]).reply("Weather?")
    assert (reply.text, reply.finish_reason) == ("Half", "content_filter")


@pytest.fixture(scope="module")
def encoders(make_cli, bert_folders, tmp_path_factory):
    """A store with a model that sees, an embedder and a reranker, and what the command and the server get of them."""
    cli, folder = make_cli(), tmp_path_factory.mktemp("seer")
    for name, source in {"seer": TinySeer("qwen3_5", folder).folder, **bert_folders}.items():
        cli("pull", source, "--name", name)
    picture(70, 50).save(folder / "a.png")
    facts = {"home": str(cli.home), "picture": str(folder / "a.png"), "texts": ["Bread rises.", "Paris is in France."]}
    facts["tokens"] = cli.json("run", "seer", "Hi", "--image", facts["picture"], "--seed", 1, "--max-tokens", 9)[
        "tokens"
    ]
    with Server(cli) as server:
        facts["vectors"] = server.json("/api/embed", {"model": "minilm", "input": facts["texts"]})["embeddings"]
    return facts


def test_pictures_vectors_and_scores(coppice, encoders):
    home, path, texts = encoders["home"], Path(encoders["picture"]), encoders["texts"]
    with coppice.ChatSession("seer", home=home, seed=1, max_tokens=9) as session:
        for image in (path, path.read_bytes()):
            session.reset()
            assert session.reply("Hi", images=[image]).tokens == encoders["tokens"]
        assert session.messages[0]["content"][0]["type"] == "image_url"
        with pytest.raises(coppice.Error, match=r"images\[0\]: the picture is in an unknown format"):
            session.reply("Hi", images=[b"text"])
    with coppice.Embedder("minilm", home=home) as embedder:
        for vectors in (embedder.embed(texts), asyncio.run(embedder.embed_async(texts))):
            assert vectors == [pytest.approx(vector, abs=1e-7) for vector in encoders["vectors"]]
        assert embedder.embed([]) == [] and len(embedder.embed(["a " * 600], truncate=True, dimensions=8)[0]) == 8
        with pytest.raises(coppice.Error, match=r"texts\[0\]: the text is too long"):
            embedder.embed(["a " * 600])
    bread, paris = coppice.Embedder("marco", home=home).rerank("Where is Paris?", texts)
    assert bread < 0.01 and paris > 0.9


def test_node(app, small, reciter, expected, encoders):
    shutil.copy(ROOT / "tests/node/sdk_test.mjs", app)
    facts = {
        "home": str(reciter.home),
        "folder": str(reciter.folder),
        "tokens": expected["tokens"],
        "encoders": encoders,
    }
    run("node", "--expose-gc", "sdk_test.mjs", json.dumps(facts), cwd=app, env=small.env)


def test_the_examples_against_an_install(app, small, expected):
    (package,) = app.glob("prefix/**/coppice.pc")
    env = {**small.env, "PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(package.parents[1])}
    flags = run("pkg-config", "--cflags", "--libs", "coppice", env=env).split()
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", "-std=c99", *strict, "chat.c", "-o", "chat", *flags, cwd=app)
    run(
        "cmake",
        "-B",
        "build",
        "-GNinja",
        "-DCMAKE_PREFIX_PATH=prefix",
        f"-DCMAKE_CXX_FLAGS={' '.join(strict)}",
        cwd=app,
    )
    run("cmake", "--build", "build", cwd=app)
    for command in (["./chat"], ["build/chat"], ["node", "chat.mjs"], [sys.executable, "chat.py"]):
        output = run(*command, "small", cwd=app, env=env)
        assert output.startswith(expected["text"] + "\n")
    assert "{'city': 'Paris'}\nLooking up " in output


def test_the_library_exports_its_header_and_no_more(app, coppice, cli):
    header = (app / "prefix/include/coppice/coppice.h").read_text()
    declared = {line.split("(")[0].split()[-1] for line in header.splitlines() if line.startswith("COPPICE_API")}
    listing = ["-gjU"] if sys.platform == "darwin" else ["-Dj", "--defined-only"]
    exported = run("nm", *listing, *app.glob("coppice/libcoppice.*")).split()
    assert {name.removeprefix("_") for name in exported} == declared
    npm_version = json.loads((ROOT / "package.json").read_text())["version"]
    assert cli("--version").stdout == f"coppice {coppice.__version__}\n" == f"coppice {npm_version}\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("coppice c", "chat catalogue completions"),
        ("coppice run ", "reciter"),
        ("coppice run reciter --te", "--temperature"),
        ("coppice chat --device c", "cpu cuda"),
        ("coppice run --draft re", "recycle reciter"),
        ("coppice run --json r", "reciter"),
        ("coppice run --seed ", ""),
    ],
)
def test_bash_completes(app, reciter, line, words):
    script = 'source "$1"; COMP_LINE=$2 COMP_POINT=${#2}; _coppice; echo "${COMPREPLY[*]}"'
    env = {**reciter.env, "PATH": f"{app}/prefix/bin:{os.environ['PATH']}"}
    completions = app / "prefix/share/bash-completion/completions/coppice"
    assert run("bash", "-c", script, "bash", completions, line, env=env) == words + "\n"
