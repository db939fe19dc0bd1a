"""The options' names and types. The library checks their values, and None stands for an option's default."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Any, Literal, TypedDict, get_origin

from ._schemas import schema_of
from ._values import plain

Picture = str | os.PathLike[str] | bytes  # A path, a data: address or a file's contents.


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
    schema: Mapping[str, Any] | type | UnionType | None
    grammar: str | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[Literal["name"], str] | None
    max_tool_rounds: int | None


class ModelOptions(TypedDict, total=False):
    home: str | os.PathLike[str] | None
    device: str | None
    threads: int | None
    context: int | None
    memory: int | str | None
    gpu_memory: int | str | None
    kv: Literal["f16", "q8"] | None


class SessionOptions(ReplyOptions, ModelOptions, total=False):
    system: str | None
    messages: Sequence[Mapping[str, Any]] | None
    draft: str | os.PathLike[str] | None
    tower: str | os.PathLike[str] | None
    image_tokens: int | None
    tree_size: int | None
    prefix_cache: int | str | None
    skip_experts: float | None
    parallel: int | None


class EmbedOptions(TypedDict, total=False):
    truncate: bool | None
    normalize: bool | None
    dimensions: int | None
    prompt: str | None
    prompt_name: str | None


class RerankOptions(TypedDict, total=False):
    truncate: bool | None
    instruction: str | None
    raw_scores: bool | None


class PullOptions(TypedDict, total=False):
    home: str | os.PathLike[str] | None
    quant: Literal["q4", "q5", "q6", "q8", "f16"] | None
    name: str | None
    force: bool | None


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=plain)


def picture_text(picture: Picture) -> str:
    return "data:;base64," + base64.b64encode(picture).decode() if isinstance(picture, bytes) else os.fspath(picture)


def is_type(schema: object) -> bool:
    return isinstance(schema, type) or get_origin(schema) is not None


def options_json(options: Mapping[str, Any]) -> str:
    """A `schema` that is a type goes as its JSON Schema."""
    schema = options.get("schema")
    return to_json({**options, "schema": schema_of(schema)} if is_type(schema) else options)
