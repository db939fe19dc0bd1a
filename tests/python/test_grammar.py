"""Grammars and the validator against the `jsonschema` package, on generated schemas and values."""

import datetime
import enum
import ipaddress
import json
import os
import re
import subprocess
import uuid
from decimal import Decimal
from fractions import Fraction
from random import Random
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from call_spellings import FAMILIES, as_json, qwen_xml
from generated_schemas import SchemaMaker, mutated, random_object, random_value

CASES = int(os.environ.get("COPPICE_GENERATED_CASES", 150))
PAST_A_DOUBLE = re.compile(r"\d{17}|\d[eE]\+?\d\d")  # Python keeps integers that the validator rounds.


def multiple_of(_validator, divisor, value, _schema):
    if type(value) in (int, float) and Fraction(repr(value)) % Fraction(repr(divisor)) != 0:
        yield jsonschema.ValidationError("not a multiple")


def pattern(_validator, source, value, _schema):
    if isinstance(value, str) and not re.search(re.sub(r"(?<!\\)\$", r"\\Z", source), value, re.ASCII):
        yield jsonschema.ValidationError("no match")


# The package divides in binary and matches as Python does, where the specification has decimals and ECMAScript.
Oracle = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"multipleOf": multiple_of, "pattern": pattern})


@pytest.fixture(scope="module")
def judge(bin_dir):
    def run(cases):
        lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
        return [
            json.loads(line) for line in subprocess.check_output([bin_dir / "probe_grammar"], input=lines).splitlines()
        ]

    return run


def request(**fields):
    return {"messages": [{"role": "user", "content": "Go."}], **fields}


def calling(schema, **function):
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, **function}}]
    return request(tools=tools, tool_choice="required", parallel_tool_calls=False)


def generated(seed, make_value):
    random = Random(seed)
    for _ in range(CASES):
        value = make_value(random)
        schema = SchemaMaker(random).root(value)
        assert Oracle(schema).is_valid(value)
        yield random, schema, value


def typed(value):
    """Tells True from 1, which Python does not."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("markers", FAMILIES)
def test_a_valid_call_is_admitted_in_every_spelling_and_parses_back(judge, markers):
    cases = list(generated(markers, random_object))
    spell = FAMILIES[markers]
    results = judge({"markers": markers, "request": calling(s), "replies": spell(v)} for _, s, v in cases)
    for (_, schema, value), result in zip(cases, results, strict=True):
        assert "error" not in result, (schema, result)
        for reply in result["replies"]:
            assert reply["admitted"], (schema, reply)
            (call,) = reply["calls"]
            assert (call["name"], call["complete"]) == ("f", True), reply
            arguments = json.loads(call["arguments"])
            if typed(arguments) != typed(value):
                # XML spells 12 and "12" alike, so either may come back if both are valid.
                assert spell is qwen_xml and Oracle(schema).is_valid(arguments), (schema, reply)
                assert list(arguments) == list(value)
                for name, member in arguments.items():
                    assert typed(member) == typed(value[name]) or isinstance(value[name], str), (schema, reply)


@pytest.mark.parametrize("markers", FAMILIES)
def test_whatever_a_grammar_lets_a_strict_call_say_parses_and_is_judged_rightly(judge, markers):
    cases = list(generated("walks" + markers, random_object))[: CASES // 3]
    results = judge({"markers": markers, "request": calling(s, strict=True), "walks": 2} for _, s, _ in cases)
    verdicts = []
    for (_, schema, _), result in zip(cases, results, strict=True):
        assert "error" not in result, (schema, result)
        for walk in result["walks"]:
            if "calls" in walk and not PAST_A_DOUBLE.search(walk["text"]):
                (call,) = walk["calls"]
                assert call["complete"], (schema, walk)
                verdicts.append(Oracle(schema).is_valid(json.loads(call["arguments"])))
                assert call["passes"] == verdicts[-1], (schema, walk)
    assert sum(verdicts) > 0.8 * len(verdicts) > 5


def test_an_answer_is_valid_or_fails_its_check(judge):
    cases = []
    for random, schema, value in generated("answers", random_value):
        values = [value, *(mutated(random, value) for _ in range(6))]
        cases.append({"request": request(json_schema=schema), "replies": [as_json(v) for v in values], "walks": 3})
    verdicts = []
    for case, result in zip(cases, judge(cases), strict=True):
        schema = case["request"]["json_schema"]
        assert "error" not in result, (schema, result)
        ended = [walk for walk in result["walks"] if "passes" in walk and not PAST_A_DOUBLE.search(walk["text"])]
        for reply in result["replies"] + ended:
            assert reply["passes"] == Oracle(schema).is_valid(json.loads(reply["text"])), (schema, reply)
        verdicts += [walk["passes"] for walk in ended]
    assert sum(verdicts) > 0.9 * len(verdicts) > CASES


def test_bounds_and_divisors_admit_just_the_valid_numbers(judge):
    random = Random(3)
    numbers = [0, 1, 5, 9, 10, 11, 99, 100, 101, 350, 1000, 0.5, 0.05, 0.55, 1.25, 9.99, 10.01, 1e-07, 2.5e-07, 3e20]
    numbers += [-number for number in numbers if number]
    schemas = []
    for _ in range(CASES):
        low, high = sorted(random.sample(numbers, 2))
        keywords = {random.choice(["minimum", "exclusiveMinimum"]): low, "multipleOf": random.choice([1, 5, 0.05, 7])}
        keywords[random.choice(["maximum", "exclusiveMaximum"])] = high
        schemas.append({"type": random.choice(["number", "integer"]), **dict(random.sample(list(keywords.items()), 2))})
    texts = [f"{number:.0f}" if abs(number) > 1e16 else repr(number) for number in numbers]
    for schema, result in zip(
        schemas, judge({"request": request(json_schema=s), "replies": texts} for s in schemas), strict=True
    ):
        for reply in result["replies"]:
            assert reply["admitted"] == Oracle(schema).is_valid(json.loads(reply["text"])), (schema, reply)


PATTERNS = [
    *["^https://", "\\.py$", "b+c", "^(?!-)[a-z-]+$", "^[\\w-.]+$", "^\\d{2,3}$", "^a$|^b", "^(a|b)*c?$", "^$", "a{,"],
    *["^(?=.*[A-Z])(?=.*\\d).{4,}$", '^[^\\n"]*$', "^\\S+ \\S+$", "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$", "(^|/)b(/|$)"],
    *["^[\\u00e0-\\u00ff]+$", "^.$", "^(?:[a-c]{2})+?$", "\\\\", "^[🦊-🦝]$"],
]
SUBJECTS = ["", "a", "b", "ab", "abc", "-a", "a-b", "a.py", "a.pyc", "https://a", "http://a", "12", "1234", "Ab12", "é"]
SUBJECTS += ["a b", "a\nb", 'a"', "a\\b", "🦊", "-", "1.5", "a/b", "a/b/c", "a{,", "abbc"]


def test_patterns_admit_just_the_matching_strings_however_they_are_escaped(judge):
    texts = [json.dumps(text, ensure_ascii=escaped) for text in SUBJECTS for escaped in (False, True)]
    schemas = [{"type": "string", "pattern": source, **more} for source in PATTERNS for more in ({}, {"maxLength": 3})]
    for schema, result in zip(
        schemas, judge({"request": request(json_schema=s), "replies": texts} for s in schemas), strict=True
    ):
        oracle = Oracle(schema | {"pattern": schema["pattern"].replace("\\w-.", "\\w.-")})
        for reply in result["replies"]:
            assert reply["admitted"] == reply["passes"] == oracle.is_valid(json.loads(reply["text"])), (schema, reply)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    kittens: list["Cat"] = []


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    weight: Annotated[float, pydantic.Field(gt=0, multiple_of=0.5)]


class Record(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    tags: set[str]
    pair: tuple[int, str]
    counts: dict[Colour, pydantic.PositiveInt]
    price: Decimal
    code: Annotated[str, pydantic.Field(pattern=r"^\p{Lu}+$", min_length=2, max_length=4)]
    day: datetime.date | None
    moment: datetime.datetime
    span: datetime.timedelta
    key: uuid.UUID
    address: ipaddress.IPv6Address
    link: pydantic.HttpUrl


def test_what_pydantic_writes_is_taken_and_enforced(judge):
    record = {"pet": {"kind": "cat", "kittens": [{"kind": "cat"}]}, "tags": ["a", "b"], "pair": [1, "x"]}
    record |= {"counts": {"red": 2}, "price": "19.99", "code": "ÉA", "day": "2024-02-29"}
    record |= {"moment": "2024-01-31T23:59:59Z", "span": "P1DT2H", "key": str(uuid.UUID(int=7))}
    record |= {"address": "fe80::1", "link": "https://example.org/a?b#c"}
    Record.model_validate(record)
    wrong = {"pet": {"kind": "dog", "weight": 0.7}, "pair": [1], "counts": {"blue": 1}, "price": True, "code": "éa"}
    wrong |= {"day": "2023-02-29", "moment": "noon", "span": "P", "key": "7", "address": "1:2", "link": "a b"}
    replies = [record, record | {"tags": ["a", "a"]}, *(record | {name: value} for name, value in wrong.items())]
    (result,) = judge(
        [{"request": request(json_schema=Record.model_json_schema()), "replies": [as_json(r) for r in replies]}]
    )
    verdicts = [(reply["admitted"], reply["passes"]) for reply in result["replies"]]
    assert verdicts[:2] == [(True, True), (True, False)]
    assert [admitted for admitted, _ in verdicts[2:]] == [False] * len(wrong)
