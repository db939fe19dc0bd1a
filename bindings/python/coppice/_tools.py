"""Describes plain functions to a model, and calls them for it."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._docstrings import split_docstring
from ._schemas import Member, members_of, parameters_schema
from ._values import convert_members


@dataclass(frozen=True)
class Tool:
    """A function with a description of your own. It is called with the members of `parameters`, a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    function: Callable[..., object]
    _members: Mapping[str, Member] = field(default_factory=dict, repr=False)  # The types that arguments are given.

    @classmethod
    def of(cls, function: Callable[..., object]) -> "Tool":
        """Describes a function by its name, docstring and annotations."""
        name = getattr(function, "__name__", "")
        if not name.isidentifier():
            raise TypeError(f"{function!r} has no name to call it by: describe it with a coppice.Tool")
        members = members_of(function)
        return cls(name, split_docstring(function)[0], parameters_schema(name, members), function, members)


def call(tool: Tool, arguments: str) -> object:
    """Arguments that do not fit are the model's mistake, so it is told and may try again."""
    given = json.loads(arguments)
    signature = inspect.signature(tool.function)
    try:
        signature.bind(**given)
        given = convert_members(given, tool._members)
    except (TypeError, ValueError) as error:
        return f"error: {error}"
    return tool.function(**given)
