import ctypes
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from . import _native
from ._native import Text
from ._options import Picture, ReplyOptions, SessionOptions, options_json, picture_text, to_json
from ._stream import Progress, Reply, Stream
from ._tools import Tool

Input = str | Sequence[Mapping[str, Any]]


class ChatSession:
    """A conversation with one model, which is fetched and loaded on first use.

    `model` is an installed name, a catalogue name, a hub repo, a folder, a GGUF file or "openai:NAME". Open sessions
    that load a model alike share one copy of it. Any thread may use a session, which takes one turn at a time.

    Tools and callbacks run in the thread or task that reads the reply. If one raises, the turn is cancelled and the
    exception goes on to the reader, as Ctrl-C does.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        tools: Iterable[Tool | Callable[..., object]] = (),
        on_progress: Callable[[Progress], object] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        described = [tool if isinstance(tool, Tool) else Tool.of(tool) for tool in tools]
        offered = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in described]
        self._tools = {tool.name: tool for tool in described}
        self._on_progress = on_progress
        self._schema = options.get("schema")
        self._handle = _native.SessionHandle()
        _native.session_open(
            Text.of(os.fspath(model)), Text.of(options_json({**options, "tools": offered})), self._handle
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reply(self, message: Input, *, images: Sequence[Picture] = (), **options: Unpack[ReplyOptions]) -> Reply:
        """Answers a message, calling tools as the model asks.

        A list of Chat Completions messages is added to the conversation. If its last is the assistant's, the reply
        continues that. `images` go before the message: PNG, JPEG or WebP files, as paths or bytes.
        """
        with self.stream(message, images=images, **options) as stream:
            for _ in stream:
                pass
            return stream.reply

    async def reply_async(
        self, message: Input, *, images: Sequence[Picture] = (), **options: Unpack[ReplyOptions]
    ) -> Reply:
        """Cancelling its task cancels the reply."""
        with self.stream(message, images=images, **options) as stream:
            async for _ in stream:
                pass
            return stream.reply

    def stream(
        self,
        message: Input,
        *,
        images: Sequence[Picture] = (),
        on_thought: Callable[[str], object] | None = None,
        **options: Unpack[ReplyOptions],
    ) -> Stream:
        """Starts to answer a message."""
        if "tools" in options:
            raise TypeError("tools are given to ChatSession(), not to one reply")
        if isinstance(images, str | bytes | os.PathLike):
            raise TypeError("images must be a list of pictures")
        handle = _native.StreamHandle()
        settings = Text.of(options_json({**options, "images": [picture_text(picture) for picture in images]}))
        if isinstance(message, Sequence) and not isinstance(message, str | bytes | bytearray):
            _native.session_send_messages(self._handle, Text.of(to_json(list(message))), settings, handle)
        else:
            _native.session_send(self._handle, Text.of(message), settings, handle)
        return Stream(handle, self._tools, self._on_progress, on_thought, schema=options.get("schema", self._schema))

    def load(self) -> None:
        """Fetches and loads the model now, which the first reply would otherwise do."""
        next(self._start_loading(), None)

    async def load_async(self) -> None:
        await anext(self._start_loading(), None)

    def cancel(self) -> None:
        """Makes the reply that is running return what it has."""
        _native.session_cancel(self._handle)

    def reset(self) -> None:
        """Starts a new conversation. The model stays loaded."""
        _native.session_reset(self._handle)

    def close(self) -> None:
        """Cancels any reply, and lets go of the model."""
        _native.session_close(self._handle)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of the conversation. Another session goes on from it if given it as `messages`."""
        text = _native.StringHandle()
        _native.session_messages(self._handle, text)
        messages: list[dict[str, Any]] = json.loads(ctypes.string_at(text))
        return messages

    def _start_loading(self) -> Stream:
        handle = _native.StreamHandle()
        _native.session_load(self._handle, handle)
        return Stream(handle, {}, self._on_progress)
