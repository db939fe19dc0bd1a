"""Runs large language models on your own computer.

>>> coppice.ChatSession("smollm2:1.7b").reply("Write a haiku about rain.").text
"""

from . import _native
from ._models import Model, list_models, pull_model, pull_model_async, remove_model
from ._native import Error
from ._options import PullOptions, ReplyOptions, SessionOptions
from ._session import ChatSession
from ._stream import Progress, Reply, Stream
from ._tools import Tool

__all__ = [
    "ChatSession",
    "Error",
    "Model",
    "Progress",
    "PullOptions",
    "Reply",
    "ReplyOptions",
    "SessionOptions",
    "Stream",
    "Tool",
    "list_models",
    "pull_model",
    "pull_model_async",
    "remove_model",
]
__version__: str = _native.version().decode()
