"""coppice.h through ctypes, which lets go of the interpreter's lock during each call."""

import atexit
import ctypes
import sys
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

END, TEXT, THOUGHT, TOOL_CALL, PROGRESS, LOG, INSTALLED, VECTORS = range(8)


class Error(Exception):
    """What the library reports. `code` is such as "invalid_argument", "not_found", "busy" or "closed"."""

    code: str


class Text(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))

    @classmethod
    def of(cls, text: str) -> "Text":
        if not isinstance(text, str):
            raise TypeError(f"expected a str, not {type(text).__name__}")
        data = text.encode()
        return cls(data, len(data))

    def __str__(self) -> str:
        return ctypes.string_at(c_void_p.from_buffer(self), self.size).decode(errors="replace")


class Reply(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("text", Text),
        ("thought", Text),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("finish_reason", c_int),
        ("seed", c_uint64),
        ("prompt_tokens", c_int64),
        ("cached_tokens", c_int64),
        ("reply_tokens", c_int64),
        ("target_passes", c_int64),
        ("drafted_tokens", c_int64),
        ("accepted_tokens", c_int64),
        ("prefill_seconds", c_double),
        ("decode_seconds", c_double),
        ("tokens_per_second", c_double),
    )


class Model(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", Text), ("source", Text), ("quant", Text), ("bytes", c_uint64))


class Event(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("text", Text),
        ("name", Text),
        ("done_bytes", c_uint64),
        ("total_bytes", c_uint64),
        ("reply", POINTER(Reply)),
        ("values", POINTER(c_float)),
        ("rows", c_size_t),
        ("columns", c_size_t),
    )


_SUFFIX = {"darwin": "dylib", "win32": "dll"}.get(sys.platform, "so")
_library = ctypes.CDLL(str(Path(__file__).with_name(f"libcoppice.{_SUFFIX}")))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[f"coppice_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


def _check(status: Any, *_: object) -> None:
    if status != 0:
        error = Error(_last_error().decode())
        error.code = _status_name(status).decode()
        raise error


def _checked(name: str, *arguments: Any) -> Any:
    function = _function(name, c_int, *arguments)
    function.errcheck = _check
    return function


class Handle(c_void_p):
    """Freed only with its last reference, so never while another thread is using it."""

    free: Any

    def __del__(self) -> None:
        self.free(self)


class SessionHandle(Handle):
    free = _function("session_free", None, c_void_p)


class StreamHandle(Handle):
    free = _function("stream_free", None, c_void_p)


class ModelListHandle(Handle):
    free = _function("model_list_free", None, c_void_p)


class StringHandle(Handle):
    free = _function("string_free", None, c_void_p)


_last_error = _function("last_error", c_char_p)
_status_name = _function("status_name", c_char_p, c_int)
version = _function("version", c_char_p)
session_open = _checked("session_open", Text, Text, POINTER(SessionHandle))
session_load = _checked("session_load", SessionHandle, POINTER(StreamHandle))
session_send = _checked("session_send", SessionHandle, Text, Text, POINTER(StreamHandle))
session_send_messages = _checked("session_send_messages", SessionHandle, Text, Text, POINTER(StreamHandle))
session_embed = _checked("session_embed", SessionHandle, Text, Text, POINTER(StreamHandle))
session_rerank = _checked("session_rerank", SessionHandle, Text, Text, Text, POINTER(StreamHandle))
session_cancel = _checked("session_cancel", SessionHandle)
session_reset = _checked("session_reset", SessionHandle)
session_messages = _checked("session_messages", SessionHandle, POINTER(StringHandle))
session_close = _checked("session_close", SessionHandle)
models_list = _checked("models_list", Text, POINTER(ModelListHandle))
model_list_at = _function("model_list_at", POINTER(Model), ModelListHandle, c_size_t)
models_pull = _checked("models_pull", Text, Text, POINTER(StreamHandle))
models_remove = _checked("models_remove", Text, Text)
stream_next = _checked("stream_next", StreamHandle, c_int32, POINTER(POINTER(Event)))
stream_watch = _checked("stream_watch", StreamHandle, POINTER(c_int))
stream_answer = _checked("stream_answer", StreamHandle, Text)
stream_cancel = _checked("stream_cancel", StreamHandle)

atexit.register(_function("shutdown", None))
