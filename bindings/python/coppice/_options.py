"""The options' names and types. The library checks their values, and None stands for an option's default."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class ReplyOptions(TypedDict, total=False):
    """Given to a session, these hold for each reply that does not give its own."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    thinking: bool | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    schema: Mapping[str, Any] | None
    grammar: str | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[Literal["name"], str] | None
    max_tool_rounds: int | None


class SessionOptions(ReplyOptions, total=False):
    system: str | None
    messages: Sequence[Mapping[str, Any]] | None
    home: str | os.PathLike[str] | None
    draft: str | os.PathLike[str] | None
    device: str | None
    threads: int | None
    context: int | None
    memory: int | str | None
    gpu_memory: int | str | None
    kv: Literal["f16", "q8"] | None
    tree_size: int | None
    skip_experts: float | None
    parallel: int | None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
