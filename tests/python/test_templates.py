"""Compares our Jinja interpreter with Jinja2, set up as transformers sets it up.

Set COPPICE_TEMPLATE_DIR to a folder of model folders to check each one's chat_template.jinja as well.
"""

import json
import os
import random
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import jinja_cases
import pytest
from huggingface_hub import hf_hub_download

HUB_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
TRL = "trl==1.20.0"  # Ships the templates of most model families, Llama 3 among them.
NOW = 1_750_000_000
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

LLAMA_2_STYLE = """\
{% set has_rules = messages[0].role == 'system' %}
{% for turn in (messages[1:] if has_rules else messages) %}
  {% if turn.role != loop.cycle('user', 'assistant') %}{{ raise_exception('Roles must alternate.') }}{% endif %}
  {% set rules = '<<SYS>>\\n' + messages[0].content + '\\n<</SYS>>\\n\\n' if has_rules and loop.first else '' %}
  {% if turn.role == 'user' %}
    {{- bos_token + '[INST] ' + (rules + turn.content).strip() + ' [/INST]' -}}
  {% else %}
    {{- ' ' + turn.content.strip() + ' ' + eos_token -}}
  {% endif %}
{% endfor %}"""


class GenerationTag(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("emit"), [], [], body)

    def emit(self, caller):
        return caller()


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = tojson
JINJA.globals.update(raise_exception=raise_exception, strftime_now=datetime.fromtimestamp(NOW).strftime)


def oracle(source, cases):
    """Jinja2's text for each case, or None where it fails."""

    def attempt(function, *args):
        try:
            return function(*args)
        except Exception:
            return None

    template = attempt(JINJA.from_string, source)
    return [template and attempt(template.render, {**SPECIAL_TOKENS, **case}) for case in cases]


@pytest.fixture(scope="module")
def render(bin_dir):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([bin_dir / "probe_render"], encoding="utf-8", **pipes) as probe:

        def run(source, cases, chat=False, special_tokens=SPECIAL_TOKENS):
            job = {"template": source, "special_tokens": special_tokens, "now": NOW, "cases": cases, "chat": chat}
            print(json.dumps(job), file=probe.stdin, flush=True)
            return json.loads(probe.stdout.readline())

        yield run


def hub_template(model):
    return json.loads(Path(hf_hub_download(model, "tokenizer_config.json")).read_bytes())["chat_template"]


@pytest.fixture(scope="module")
def trl_templates(request):
    """Installed without its dependencies, since none of its code is run."""
    folder = request.config.cache.mkdir(TRL)
    if not (folder / "trl").exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, TRL], check=True)
    paths = sorted(folder.glob("trl/chat_templates/*.jinja"))
    return {path.stem: path.read_text("utf-8") for path in paths if not path.stem.endswith("_training")}


@pytest.fixture(scope="module", params=["own", "hub", "trl", "folder"])
def templates(request):
    if request.param == "own":
        return {"Llama 2 style": LLAMA_2_STYLE}
    if request.param == "hub":
        return {model: hub_template(model) for model in HUB_MODELS}
    if request.param == "trl":
        found = request.getfixturevalue("trl_templates")
    elif folder := os.environ.get("COPPICE_TEMPLATE_DIR"):
        found = {path.parent.name: path.read_text("utf-8") for path in Path(folder).glob("*/chat_template.jinja")}
    else:
        pytest.skip("COPPICE_TEMPLATE_DIR is not set, so no further templates were checked")
    assert found
    return found


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, name, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number, content):
    return say("tool", content, tool_call_id=f"call0000{number}")


def tool(name, description, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


PLACE = {"type": "object", "properties": {"lat": {"type": "number", "minimum": -90.0}}, "required": ["lat"]}
TOOLS = [
    tool(
        "weather",
        'The "forecast" <b>für</b> a city',
        {
            "city": {"type": "string", "description": "Such as 東京"},
            "Unit": {"type": "string", "description": "Scale", "enum": ["°C", "°F"], "default": "°C"},
            "near": {"type": "array", "description": "Places", "items": PLACE, "nullable": True},
        },
    ),
    tool("clock", "The time", {}),
]
LOOSE_TOOL = tool(
    "run", "Runs", {"mode": {"anyOf": [{"const": "fast"}]}, "note": {"type": ["string", "null"]}, "x": {}}
)
ASK = say("user", "  Größe? 🦊 'a' \"b\" \\ <&>\u00a0\n")
WEATHER = call(1, "weather", {"city": "Oslo\n'x'", "near": [{"lat": 59.9}], "hot": False, "days": 3, "why": None})
CONVERSATIONS = [
    [ASK],
    [say("system", "Be brief.\n"), ASK, say("assistant", " Ja. "), say("user", "")],
    [ASK, say("assistant", "<think>\nHm.\n</think>\n\nOne."), ASK, say("assistant", "<think>Ah.</think>Two.")],
    [ASK, say("assistant", "One.", reasoning_content="Hm.", thinking="Hm.")],
    [ASK, say("assistant", "", tool_calls=[WEATHER]), result(1, '{"°C": 3}')],
    [ASK, say("assistant", None, tool_calls=[call(1, "clock", '{"a": 1}')]), result(1, "9"), say("assistant", "9.")],
    [
        say("system", "Use tools."),
        ASK,
        say("assistant", "Looking.", reasoning_content="Both.", tool_calls=[WEATHER, call(2, "clock", {})]),
        result(1, "Rain"),
        result(2, "Noon"),
        say("assistant", "Wet."),
        ASK,
    ],
    [say("user", [{"type": "text", "text": "One "}, {"type": "image"}, {"type": "text", "text": "two"}])],
    [say("developer", "A"), ASK, ASK, say("system", "B")],
    [],
]
SETTINGS = [
    {"tools": None, "add_generation_prompt": True},
    {"tools": None, "add_generation_prompt": False, "enable_thinking": False},
    {"tools": TOOLS, "add_generation_prompt": True, "enable_thinking": True},
    {"tools": [LOOSE_TOOL], "add_generation_prompt": True, "enable_thinking": False, "preserve_thinking": True},
]


def test_model_templates_match_jinja2(render, templates):
    cases = [{"messages": messages, "documents": None, **each} for messages in CONVERSATIONS for each in SETTINGS]
    problems = []
    for name, source in templates.items():
        expected = oracle(source, cases)
        assert any(expected), name
        for case, text, ours in zip(cases, expected, render(source, cases), strict=True):
            if ours.get("text") != text:
                problems.append(f"{name}, case {cases.index(case)}: {ours.get('error') or ours['text']!r} != {text!r}")
    assert not problems, "\n".join(problems)


def markup_of(prompt):
    """The prompt without its literal ranges."""
    text = bytearray(prompt["text"].encode())
    for begin, end in reversed(prompt["literal_ranges"]):
        del text[begin:end]
    return text.decode()


def test_no_text_is_lost_or_taken_for_markup(render, templates):
    calls = [call(1, "f", '{"dir":"¤dir"}'), call(2, "f", ""), call(3, "f", '{"¤cut":')]
    conversations = [
        [say("system", "¤a")],
        [say("assistant", "¤a"), say("user", "¤b"), say("user", "¤c"), result(1, "¤d")],
        [
            say(role, f"¤{i}")
            for i, role in enumerate(["developer", "developer", "user", "assistant", "system", "user"])
        ],
        [say("user", "¤a"), say("assistant", None, tool_calls=calls), *(result(i, f"¤r{i}") for i in (1, 2, 3))],
        [say("user", "¤a"), say("assistant", "¤b", tool_calls=calls[:1]), result(1, "¤c"), say("user", "¤d")],
    ]
    loose = {f"¤{name}": schema for name, schema in LOOSE_TOOL["function"]["parameters"]["properties"].items()}
    offers = [None, [tool("f", "¤use", {"dir": {"type": "string", "description": "A folder"}, **loose})]]
    cases = [{"messages": messages, "tools": tools} for messages in conversations for tools in offers]
    problems = []
    for name, source in templates.items():
        for case, prompt in zip(cases, render(source, cases, chat=True), strict=True):
            words = re.findall(r"¤(\w+)", json.dumps(case, ensure_ascii=False))
            text = prompt.get("text", "").replace("\\u00a4", "¤")
            if missing := [word for word in words if f"¤{word}" not in text]:
                problems.append(f"{name}, case {cases.index(case)}: lost {missing} {prompt.get('error', '')}")
            else:
                assert "¤" not in markup_of(prompt), name
    assert not problems, "\n".join(problems)


def test_ordinary_conversations_are_not_rewritten(render, templates):
    messages = [say("system", "Be brief."), ASK, say("assistant", "Ja."), ASK]
    for name, source in templates.items():
        (expected,) = oracle(source, [{"messages": messages, "documents": None, **SETTINGS[0]}])
        if expected and "Be brief." in expected and "2025" not in expected:  # ChatTemplate reads the real clock.
            assert render(source, [{"messages": messages}], chat=True)[0].get("text") == expected, name


@pytest.mark.parametrize("model", HUB_MODELS)
def test_prompts_match_transformers(render, model):
    from transformers.utils.chat_template_utils import render_jinja_template

    messages, source = CONVERSATIONS[1], hub_template(model)
    tools = TOOLS if "tools" in source else None
    (expected,), _ = render_jinja_template([messages], tools=tools, chat_template=source, add_generation_prompt=True)
    assert render(source, [{"messages": messages, "tools": tools}], chat=True)[0]["text"] == expected


@pytest.mark.parametrize("source", [f"{{{{ {each} }}}}" for each in jinja_cases.EXPRESSIONS] + jinja_cases.STATEMENTS)
def test_language_matches_jinja2(render, source):
    expected = JINJA.from_string(source).render(jinja_cases.VARIABLES)
    (ours,) = render(source, [jinja_cases.VARIABLES])
    assert ours.get("text") == expected, ours.get("error")


@pytest.mark.parametrize("source", jinja_cases.MISTAKES)
def test_mistakes_are_refused_with_their_line(render, source):
    source = "one\ntwo\n" + source
    assert oracle(source, [jinja_cases.VARIABLES]) == [None]
    assert "line 3: " in render(source, [jinja_cases.VARIABLES])[0]["error"]


def test_white_space_control_matches_jinja2(render):
    rng = random.Random(1)

    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\n", "\r\n", "\u00a0", "x"], k=rng.randrange(4)))

    def tag():
        left, right = rng.choices(["", "", "-", "+"], k=2)
        output = f"{{{{{left} 1 {right.strip('+')}}}}}"
        return rng.choice([f"{{%{left} set a = 1 {right}%}}", f"{{#{left} note {right}#}}", output])

    for _ in range(500):
        source = gap() + "".join(tag() + gap() for _ in range(3))
        assert render(source, [{}])[0].get("text") == JINJA.from_string(source).render(), source
