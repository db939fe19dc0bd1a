"""Random JSON values, and for each a random JSON Schema under which it is valid."""

import re
from decimal import Decimal

TEXTS = [
    *["", "a", "Oslo", "two words", " padded ", "one\ntwo\n", "\tif ok:\n\t\tgo()\n", "\n", "é, ü and 中文 🦊", "\x01"],
    *['say "hi"', "it's", "print('hi')", "'quoted'", "a\\b\\n", "C:\\users\\", "https://example.org/a?b=c,d"],
    *["007", "12", "-1.50", "true", "None", "null", "[a, b]", '{"a": 1}', "(1)", "a}, b:", "x)]", "a=1, b=2"],
    *["a</parameter>b", "x\n</parameter>\ny", "<b>&</b>", "</tool_call>", "<|", "# Title\r\n", '"""doc"""'],
]
NAMES = ["a", "b", "path", "path2", "Name", "x-y", "og:title", "first name", "é", "a,b", "$id", "type", "12:30"]
NUMBERS = [0, 1, -1, 7, 10, 42, 99, 100, -250, 2**53 + 1, 0.5, -0.25, 19.99, 0.3, 1e-07, -2.5e-09, 1.5e20, 123.456]


def random_value(random, depth=0):
    kind = random.choices(["word", "number", "text", "array", "object"], [1, 3, 4, 2 * (depth < 3), 2 * (depth < 3)])[0]
    if kind == "array":
        return [random_value(random, depth + 1) for _ in range(random.randrange(4))]
    if kind == "object":
        return random_object(random, depth)
    return random.choice({"word": [None, True, False], "number": NUMBERS, "text": TEXTS}[kind])


def random_object(random, depth=0):
    return {name: random_value(random, depth + 1) for name in random.sample(NAMES, random.randrange(5))}


def mutated(random, value):
    """A value much like this one, which may or may not be valid where this one is."""
    if isinstance(value, dict | list) and value and random.random() < 0.8:
        copy = value.copy()
        key = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if random.random() < 0.3:
            del copy[key]
        else:
            copy[key] = mutated(random, copy[key])
        return copy
    if type(value) in (int, float) and random.random() < 0.7:
        return value + random.choice([1, -1, 10, -100])
    if isinstance(value, str) and random.random() < 0.7:
        return random.choice([value + "x", value[1:], "-" + value])
    return random_value(random, 2)


def type_of(value):
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


class SchemaMaker:
    def __init__(self, random):
        self.random = random
        self.definitions = {}

    def root(self, value):
        schema = self.schema(value)
        return {**schema, "$defs": self.definitions}

    def some(self, keywords):
        return {keyword: value for keyword, value in keywords.items() if self.random.random() < 0.35}

    def schema(self, value, depth=0):
        random = self.random
        schema = {"type": type_of(value)} if random.random() < 0.8 else {}
        if type(value) in (int, float):
            schema |= self.for_number(value)
        elif isinstance(value, str):
            schema |= self.for_string(value)
        elif isinstance(value, list):
            schema |= self.for_array(value, depth)
        elif isinstance(value, dict):
            schema |= self.for_object(value, depth)
        return schema | self.combining(value, depth) if depth < 3 and random.random() < 0.4 else schema

    def combining(self, value, depth):
        def same():
            return self.schema(value, depth + 2)

        def other():
            return self.schema(random_value(self.random, 2), depth + 2)

        def reference():
            schema = same()
            name = f"D{len(self.definitions)}"
            self.definitions[name] = schema
            return {"$ref": f"#/$defs/{name}"}

        unlike = {"type": "null" if value is not None else "string"}
        return self.random.choice(
            [
                reference,
                lambda: {"const": value},
                lambda: {"enum": [random_value(self.random, 2), value]},
                lambda: {"allOf": [same(), same()]},
                lambda: {"anyOf": [other(), same(), {"not": {}}]},
                lambda: {"oneOf": [unlike, {"allOf": [same(), {"type": type_of(value)}]}]},
                lambda: {"not": self.random.choice([unlike, {"enum": ["never", 12345]}])},
                lambda: {"if": same(), "then": same(), "else": other()},
                lambda: {"if": unlike, "then": other(), "else": same()},
            ]
        )()

    def for_number(self, value):
        gap = self.random.choice([1, 3, 90, 1000]) + abs(int(value)) // 8
        exact = Decimal(repr(value))
        divisors = [divisor for divisor in [1, 2, 5, 7, 0.01, 0.1, 0.25] if exact % Decimal(repr(divisor)) == 0]
        bounds = {"minimum": self.random.choice([value, value - gap]), "exclusiveMinimum": value - gap}
        bounds |= {"maximum": self.random.choice([value, value + gap]), "exclusiveMaximum": value + gap}
        return self.some(
            bounds | ({"multipleOf": self.random.choice(divisors)} if divisors and abs(value) < 1e16 else {})
        )

    def for_string(self, value):
        def literally(text):
            return re.sub(r"[\\^$.|?*+()[\]{}]", r"\\\g<0>", text)

        patterns = [
            f"^{literally(value[:3])}",
            literally(value[1:3]),
            f"{literally(value[-2:])}(?![\\s\\S])",
            "^(?!--)",
        ]
        patterns += [r"^[\s\S]{0,40}$", r"^[^§]*$", r"(a)\1|^", r"\b|^", r"(?<!q)"]
        patterns += [pattern for pattern in [r"^\w+( \w+)*$", r"^-?\d+(\.\d+)?$"] if re.fullmatch(pattern, value, re.A)]
        lengths = {
            "minLength": self.random.randint(0, len(value)),
            "maxLength": len(value) + self.random.choice([0, 9]),
        }
        return self.some({"pattern": self.random.choice(patterns), **lengths})

    def for_array(self, value, depth):
        items = [self.schema(item, depth + 1) for item in value]
        listed = self.random.randint(0, len(value))
        schema = self.some({"minItems": self.random.randint(0, len(value)), "maxItems": len(value) + listed})
        schema |= {"prefixItems": items[:listed]} if listed else {}
        schema |= {"items": {"anyOf": items[listed:]} if items[listed:] else False}
        return schema | self.some({"contains": items[0]} if items else {"uniqueItems": True})

    def for_object(self, value, depth):
        random = self.random
        members = {name: self.schema(member, depth + 1) for name, member in value.items()}
        listed = [name for name in value if random.random() < 0.8]
        absent = [name for name in random.sample(NAMES, 2) if name not in value]
        properties = {name: members[name] for name in listed} | {name: {"type": "string"} for name in absent}
        schema = {"properties": dict(random.sample(list(properties.items()), len(properties)))}
        schema["required"] = [name for name in value if random.random() < 0.5]
        others = [members[name] for name in value if name not in listed]
        keywords = {"additionalProperties": {"anyOf": others} if others else False}
        keywords |= {"minProperties": random.randint(0, len(value)), "maxProperties": len(value) + random.randrange(2)}
        keywords |= {"propertyNames": {"maxLength": 10}, "dependentRequired": {name: ["b"] for name in absent}}
        starting_with_p = [members[name] for name in value if name.startswith("p")]
        keywords |= {"patternProperties": {"^p": {"anyOf": starting_with_p or [False]}}}
        return schema | self.some(keywords)
