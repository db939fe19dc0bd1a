"""The prompts that the target answers: the built-in ones, or a user's file."""

import json
import random
import re
import tomllib
from pathlib import Path

from training.errors import InputError

Messages = list[dict[str, str]]

MAX_FILE_BYTES = 256 << 20
ROLES = ("system", "user", "assistant")


def built_in_prompts(count: int) -> list[Messages]:
    """Distinct prompts from the templates in prompts.toml. A longer list starts with any shorter one."""
    grammar = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text(encoding="utf-8"))
    choices = {name: [item.strip() for item in items.split("|")] for name, items in grammar.items()}
    generator = random.Random(0)

    def fill(slot: re.Match[str]) -> str:
        if slot["name"]:
            return expand(generator.choice(choices[slot["name"]]))
        return str(generator.randint(int(slot["low"]), int(slot["high"])))

    def expand(template: str) -> str:
        return re.sub(r"<(?:(?P<name>[a-z_]+)|(?P<low>\d+)-(?P<high>\d+))>", fill, template)

    texts: dict[str, None] = {}
    while len(texts) < count:
        texts[expand("<prompt>")] = None
    return [[{"role": "user", "content": text}] for text in texts]


def read_prompts(path: Path) -> list[Messages]:
    """The distinct prompts of a JSON Lines file, shuffled."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    prompts = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            messages = messages_of(json.loads(line))
            prompts[json.dumps(messages, ensure_ascii=False).encode()] = messages
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: each line must be one JSON object ({error.msg})") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return random.Random(0).sample(list(prompts.values()), len(prompts))


def messages_of(entry: object) -> Messages:
    match entry:
        case {"messages": list(messages)}:
            pass
        case {"prompt": str(text)}:
            messages = [{"role": "user", "content": text}]
        case _:
            raise ValueError('expected an object with a string "prompt" or a list "messages"')
    for message in messages:
        if not (isinstance(message, dict) and message.get("role") in ROLES and isinstance(message.get("content"), str)):
            raise ValueError(f'a message needs a string "content", and a "role" among {", ".join(ROLES)}')
    while messages and messages[-1]["role"] == "assistant":  # The target gives its own answer.
        messages.pop()
    if not messages or messages[-1]["role"] != "user" or not messages[-1]["content"].strip():
        raise ValueError("there is no user message to answer")
    return [{"role": message["role"], "content": message["content"]} for message in messages]
