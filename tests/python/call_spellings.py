"""A call to the tool `f` in each family's syntax, as its template writes it and as its models also do."""

import json

QUOTE = '<|"|>'


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def json_spellings(value):
    return [as_json(value), json.dumps(value, separators=(",", ":")), json.dumps(value, indent=2, ensure_ascii=False)]


def hermes(arguments):
    calls = [*json_spellings({"name": "f", "arguments": arguments}), as_json({"arguments": arguments, "name": "f"})]
    return [f"<tool_call>\n{call}\n</tool_call>" for call in calls]


def granite(arguments):
    return [f"<|tool_call|>{calls}" for calls in json_spellings([{"name": "f", "arguments": arguments}])]


def mistral(arguments):
    return [f"[TOOL_CALLS]f[ARGS]{text}" for text in json_spellings(arguments)[:2]]


def llama(arguments):
    return [as_json({**start, "name": "f", "parameters": arguments}) for start in [{}, {"type": "function"}]]


def qwen_xml(arguments):
    def call(spell):
        parts = [f"<parameter={name}>\n{spell(value)}\n</parameter>\n" for name, value in arguments.items()]
        return f"<tool_call>\n<function=f>\n{''.join(parts)}</function>\n</tool_call>"

    return [
        call(lambda value: as_json(value) if isinstance(value, dict | list) else value),
        call(lambda value: value if isinstance(value, str) else json.dumps(value)),
    ]


def gemma(arguments):
    def spell(value, mark):
        if isinstance(value, dict):
            return "{" + ",".join(f"{mark}{name}{mark}:{spell(value[name], mark)}" for name in sorted(value)) + "}"
        if isinstance(value, list):
            return "[" + ",".join(spell(item, mark) for item in value) + "]"
        return QUOTE + value + QUOTE if isinstance(value, str) else json.dumps(value)

    return [f"<|tool_call>call:f{spell(arguments, mark)}<tool_call|>" for mark in ["", QUOTE]]


def lfm(arguments):
    def as_the_template(value):
        # It escapes nothing, so a backslash, or a quote before a comma, would mean something else.
        if isinstance(value, str):
            return repr(value) if "\\" in value or "'," in value else f"'{value}'"
        return as_json(value) if isinstance(value, dict) else str(value)

    def call(spell):
        # Python has no bare spelling for some names.
        parts = [f"{as_json(name) if ',' in name else name}={spell(value)}" for name, value in arguments.items()]
        return f"<|tool_call_start|>[f({', '.join(parts)})]<|tool_call_end|>"

    return [call(as_the_template), call(repr), call(as_json)]


# By what a template shows of its syntax.
FAMILIES = {
    "<tool_call>": hermes,
    "<|tool_call|>": granite,
    "[TOOL_CALLS][ARGS]": mistral,
    "tools": llama,
    "<tool_call><function=": qwen_xml,
    "<|tool_call>": gemma,
    "<|tool_call_start|>": lfm,
}
