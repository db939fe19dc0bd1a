"""Turns parsed JSON into the types that _schemas.py describes, and their values back."""

import dataclasses
import json
import os
import types
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, Literal

from ._schemas import COLLECTIONS, Member, is_enum, is_fixed_tuple, is_pydantic, members_of, take_apart


def plain(value: Any) -> object:
    """For `json.dumps`: what stands for a value that it cannot write."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if is_pydantic(type(value)):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def convert_members(given: Mapping[str, Any], members: Mapping[str, Member], place: str = "") -> dict[str, Any]:
    """Leaves alone what is no member."""
    return {
        key: convert(value, members[key].annotation, place + key) if key in members else value
        for key, value in given.items()
    }


def convert(value: Any, annotation: Any, place: str) -> Any:
    """Raises ValueError, naming the place, if the value is not of that type."""
    origin, parts = take_apart(annotation)
    if origin is Any:
        return value
    if origin is Annotated:
        return convert(value, parts[0], place)
    if origin is types.UnionType:
        if type(value) in parts:
            return value
        for part in parts:
            with suppress(ValueError):
                return convert(value, part, place)
    elif origin is Literal or is_enum(origin):
        for choice in parts or origin:
            if value == (choice.value if isinstance(choice, Enum) else choice):
                return choice
    elif is_pydantic(origin):
        return origin.model_validate_json(json.dumps(value))
    elif isinstance(value, list) and origin in COLLECTIONS:
        kinds = parts if is_fixed_tuple(origin, parts) else (parts[:1] or (Any,)) * len(value)
        if len(kinds) == len(value):
            items = [convert(item, kinds[index], f"{place}[{index}]") for index, item in enumerate(value)]
            return items if origin is Sequence else origin(items)
    elif isinstance(value, dict) and origin in (dict, Mapping):
        return {key: convert(item, parts[1] if parts else Any, f"{place}.{key}") for key, item in value.items()}
    elif isinstance(value, dict) and isinstance(origin, type) and dataclasses.is_dataclass(origin):
        members = members_of(origin)
        if {key for key, member in members.items() if member.required} <= value.keys() <= members.keys():
            return origin(**convert_members(value, members, f"{place}."))
    elif type(value) is origin or (origin is float and type(value) is int):
        return value
    elif origin is int and type(value) is float and value.is_integer():
        return int(value)
    raise ValueError(f"{place} does not fit its schema: {json.dumps(value, ensure_ascii=False):.200}")
