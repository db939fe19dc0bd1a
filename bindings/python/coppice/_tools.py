"""Describes plain functions to a model, and calls them for it."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}


@dataclass(frozen=True)
class Tool:
    """A function with a description of your own. It is called with the members of `parameters`, a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    function: Callable[..., object]

    @classmethod
    def of(cls, function: Callable[..., object]) -> "Tool":
        """Describes a function by its name, docstring and annotations."""
        name = getattr(function, "__name__", "")
        if not name.isidentifier():
            raise TypeError(f"{function!r} has no name to call it by: describe it with a coppice.Tool")
        properties, required = {}, []
        for key, parameter in inspect.signature(function, eval_str=True).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise TypeError(f"{name}'s {key} is positional-only, and tools are called with keywords")
            properties[key] = _schema(parameter.annotation, f"{name}'s {key}")
            if parameter.default is parameter.empty:
                required.append(key)
        parameters = {"type": "object", "properties": properties, "required": required}
        return cls(name, inspect.getdoc(function) or "", parameters, function)


def call(tool: Tool, arguments: str) -> object:
    """Arguments that do not fit are the model's mistake, so it is told and may try again."""
    given = json.loads(arguments)
    signature = inspect.signature(tool.function)
    try:
        signature.bind(**given)
    except TypeError as error:
        return f"error: {error}"
    return tool.function(**given)


def _schema(annotation: Any, place: str) -> dict[str, Any]:
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in (Any, inspect.Parameter.empty):
        return {}
    if origin is Annotated:
        notes = " ".join(note for note in parts[1:] if isinstance(note, str))
        return _schema(parts[0], place) | ({"description": notes} if notes else {})
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(part, place) for part in parts]}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema(parts[0] if parts else Any, place)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _schema(parts[1], place) if parts else True}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    raise TypeError(f"{place} is a {annotation!r}, which JSON does not have: describe the function with a coppice.Tool")
