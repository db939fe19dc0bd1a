"""Describes Python's types as JSON Schema. pydantic's models describe themselves, so it is never imported."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple

from ._docstrings import split_docstring

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}
COLLECTIONS = (list, Sequence, tuple, set, frozenset)


class Member(NamedTuple):
    """A function's parameter, or a dataclass's field."""

    annotation: Any
    required: bool
    description: str


def members_of(owner: Callable[..., object]) -> dict[str, Member]:
    """What a function or a dataclass is called with."""
    if isinstance(owner, type):
        signature = inspect.signature(owner)
        hints = typing.get_type_hints(owner, localns={owner.__name__: owner}, include_extras=True)
    else:
        signature, hints = inspect.signature(owner, eval_str=True), {}
    _, notes = split_docstring(owner)
    members = {}
    for key, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{owner.__name__}'s {key} is positional-only, and tools are called with keywords")
        annotation = hints.get(key, Any if parameter.annotation is parameter.empty else parameter.annotation)
        members[key] = Member(annotation, parameter.default is parameter.empty, notes.get(key, ""))
    return members


def take_apart(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Such as `list` and `(int,)` for `list[int]`."""
    origin = typing.get_origin(annotation) or (types.NoneType if annotation is None else annotation)
    return types.UnionType if origin is typing.Union else origin, typing.get_args(annotation)


def is_fixed_tuple(origin: Any, parts: tuple[Any, ...]) -> bool:
    return origin is tuple and bool(parts) and parts[-1] is not Ellipsis


def is_pydantic(kind: Any) -> bool:
    return hasattr(kind, "model_json_schema")


def is_enum(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)


def schema_of(annotation: Any) -> dict[str, Any]:
    describer = _Describer()
    return describer.finish(describer.describe(annotation, "the schema"))


def parameters_schema(name: str, members: Mapping[str, Member]) -> dict[str, Any]:
    describer = _Describer()
    return describer.finish(describer.describe_members(name, members))


class _Describer:
    """Writes one schema. What a reference points to is gathered in the `$defs` at its root."""

    def __init__(self) -> None:
        self._definitions: dict[str, Any] = {}
        self._names: dict[type, str] = {}
        self._open: set[type] = set()  # The dataclasses that are being described,
        self._recursive: set[type] = set()  # and those that were met inside themselves.

    def finish(self, schema: dict[str, Any]) -> dict[str, Any]:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def describe_members(self, owner: str, members: Mapping[str, Member]) -> dict[str, Any]:
        properties = {}
        for key, member in members.items():
            properties[key] = self.describe(member.annotation, f"{owner}'s {key}")
            if member.description:
                properties[key]["description"] = member.description
        required = [key for key, member in members.items() if member.required]
        return {"type": "object", "properties": properties, "required": required}

    def describe(self, annotation: Any, place: str) -> dict[str, Any]:
        origin, parts = take_apart(annotation)
        if origin is Any:
            return {}
        if origin is Annotated:
            notes = " ".join(note for note in parts[1:] if isinstance(note, str))
            return self.describe(parts[0], place) | ({"description": notes} if notes else {})
        if origin is Literal:
            return {"enum": [part.value if isinstance(part, Enum) else part for part in parts]}
        if origin is types.UnionType:
            return {"anyOf": [self.describe(part, place) for part in parts]}
        if is_fixed_tuple(origin, parts):
            items = [self.describe(part, place) for part in parts]
            return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
        if origin in COLLECTIONS:
            return {"type": "array", "items": self.describe(parts[0] if parts else Any, place)}
        if origin in (dict, Mapping):
            return {"type": "object", "additionalProperties": self.describe(parts[1], place) if parts else True}
        if is_enum(origin):
            return {"enum": [member.value for member in origin]}
        if isinstance(origin, type):
            if origin in SCALARS:
                return {"type": SCALARS[origin]}
            if is_pydantic(origin):
                return self._describe_pydantic(origin)
            if dataclasses.is_dataclass(origin):
                return self._describe_dataclass(origin)
        raise TypeError(f"{place} is a {annotation!r}, which JSON does not have: give a JSON Schema of your own")

    def _name(self, kind: type) -> str:
        """A number, since two classes may have one name."""
        return self._names.setdefault(kind, f"type{len(self._names)}")

    def _describe_pydantic(self, model: Any) -> dict[str, Any]:
        prefix = f"{self._name(model)}."
        schema: dict[str, Any] = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        self._definitions |= {prefix + name: part for name, part in schema.pop("$defs", {}).items()}
        return schema

    def _describe_dataclass(self, kind: type) -> dict[str, Any]:
        if kind in self._open:
            self._recursive.add(kind)
        else:
            self._open.add(kind)
            schema = self.describe_members(kind.__name__, members_of(kind)) | {"additionalProperties": False}
            self._open.remove(kind)
            if description := split_docstring(kind)[0]:
                schema["description"] = description
            if kind not in self._recursive:
                return schema
            self._definitions[self._name(kind)] = schema
        return {"$ref": f"#/$defs/{self._name(kind)}"}
