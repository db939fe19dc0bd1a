"""Runs large language models on your own computer.

>>> coppice.ChatSession("smollm2:1.7b").reply("Write a haiku about rain.").text
"""

from . import _native
from ._native import Error
from ._options import ReplyOptions, SessionOptions
from ._session import ChatSession
from ._stream import Progress, Reply, Stream
from ._tools import Tool

__all__ = ["ChatSession", "Error", "Progress", "Reply", "ReplyOptions", "SessionOptions", "Stream", "Tool"]
__version__: str = _native.version().decode()
