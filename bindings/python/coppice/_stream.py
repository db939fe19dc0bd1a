"""Reads a turn's events, for plain and for asynchronous code."""

import asyncio
import ctypes
import inspect
import json
import logging
import socket
from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

from . import _native
from ._options import is_type, to_json
from ._tools import Tool, call
from ._values import convert

_CTRL_C_MILLISECONDS = 50  # Python handles a signal only between calls into the library.
_logger = logging.getLogger("coppice")


@dataclass(frozen=True)
class Progress:
    """Of fetching a model. The total is 0 until it is known."""

    model: str
    done_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Reply:
    """All that the model wrote in a turn, and how fast. A cloud model gives no token ids."""

    text: str
    thought: str
    tokens: list[int]
    finish_reason: Literal["stop", "length", "cancelled", "content_filter"]
    seed: int
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    target_passes: int
    drafted_tokens: int
    accepted_tokens: int
    prefill_seconds: float
    decode_seconds: float
    tokens_per_second: float
    schema: InitVar[object] = None

    def __post_init__(self, schema: object) -> None:
        object.__setattr__(self, "schema", schema)  # It is no field, so that `asdict` gives plain data.

    @cached_property
    def parsed(self) -> Any:
        """The answer as an instance of the type that was given as `schema`, or else as plain JSON.

        Raises ValueError if it was cut off, or the type's own checks refuse it.
        """
        try:
            value = json.loads(self.text)
        except ValueError as error:
            raise ValueError(f"the answer is not JSON: {error}; its finish_reason is {self.finish_reason}") from None
        schema = vars(self)["schema"]
        return convert(value, schema, "the answer") if is_type(schema) else value

    def __str__(self) -> str:
        return self.text


def _read_reply(reply: _native.Reply, schema: object) -> Reply:
    values = {field.name: getattr(reply, field.name) for field in fields(Reply)}
    values |= {"text": str(reply.text), "thought": str(reply.thought), "tokens": reply.tokens[: reply.token_count]}
    values["finish_reason"] = ("stop", "length", "cancelled", "content_filter")[reply.finish_reason]
    return Reply(**values, schema=schema)


class Stream:
    """An answer's pieces, for `for` or `async for`. Dropping it, or leaving its `with` block, cancels the reply."""

    def __init__(
        self,
        handle: _native.StreamHandle,
        tools: Mapping[str, Tool],
        on_progress: Callable[[Progress], object] | None,
        on_thought: Callable[[str], object] | None = None,
        *,
        on_installed: Callable[[str], object] | None = None,
        on_vector: Callable[[list[float]], object] | None = None,
        schema: object = None,
    ) -> None:
        self._bell: socket.socket | None = None
        self._handle, self._tools, self._on_progress, self._on_thought = handle, tools, on_progress, on_thought
        self._on_installed, self._on_vector, self._schema = on_installed, on_vector, schema
        self._reply: Reply | None = None

    def __del__(self) -> None:
        if self._bell:
            self._bell.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    @property
    def reply(self) -> Reply:
        """The whole reply, once every piece has been read."""
        if self._reply is None:
            raise RuntimeError("the stream has not been read to its end")
        return self._reply

    def cancel(self) -> None:
        """The stream soon ends, with what the model has written."""
        _native.stream_cancel(self._handle)

    def __next__(self) -> str:
        try:
            while True:
                if not (event := self._take(_CTRL_C_MILLISECONDS)):
                    continue
                if event.kind == _native.TEXT:
                    return str(event.text)
                if event.kind == _native.END:
                    break
                if event.kind == _native.TOOL_CALL:
                    tool = self._tools[str(event.name)]
                    if inspect.iscoroutinefunction(tool.function):
                        raise TypeError(f"{tool.name} is asynchronous: use reply_async, or `async for`")
                    self._answer(call(tool, str(event.text)))
        except BaseException:
            self.cancel()
            raise
        raise StopIteration

    async def __anext__(self) -> str:
        try:
            while True:
                if not (event := self._take(0)):
                    await self._wait()
                elif event.kind == _native.TEXT:
                    return str(event.text)
                elif event.kind == _native.END:
                    break
                elif event.kind == _native.TOOL_CALL:
                    result = call(self._tools[str(event.name)], str(event.text))
                    self._answer(await result if inspect.isawaitable(result) else result)
        except BaseException:
            self.cancel()
            raise
        raise StopAsyncIteration

    def _take(self, timeout: int) -> _native.Event | None:
        """The next event, after telling whoever asked to hear of it."""
        pointer = ctypes.POINTER(_native.Event)()
        _native.stream_next(self._handle, timeout, pointer)
        if not pointer:
            return None
        event = pointer.contents
        if event.kind == _native.THOUGHT and self._on_thought:
            self._on_thought(str(event.text))
        elif event.kind == _native.PROGRESS and self._on_progress:
            self._on_progress(Progress(str(event.name), event.done_bytes, event.total_bytes))
        elif event.kind == _native.INSTALLED and self._on_installed:
            self._on_installed(str(event.name))
        elif event.kind == _native.VECTORS and self._on_vector:
            for row in range(event.rows):
                self._on_vector(event.values[row * event.columns : (row + 1) * event.columns])
        elif event.kind == _native.LOG:
            line = str(event.text)
            _logger.log(logging.WARNING if line.startswith("warning: ") else logging.INFO, "%s", line)
        elif event.kind == _native.END and event.reply:
            self._reply = _read_reply(event.reply.contents, self._schema)
        return event

    async def _wait(self) -> None:
        if not self._bell:
            descriptor = ctypes.c_int()
            _native.stream_watch(self._handle, descriptor)
            self._bell = socket.socket(fileno=descriptor.value)
            self._bell.setblocking(False)
        await asyncio.get_running_loop().sock_recv(self._bell, 4096)

    def _answer(self, result: object) -> None:
        _native.stream_answer(self._handle, _native.Text.of(result if isinstance(result, str) else to_json(result)))
