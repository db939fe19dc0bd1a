"""Runs large language models on your own computer.

>>> coppice.ChatSession("smollm2:1.7b").reply("Write a haiku about rain.").text
"""

from . import _native
from ._embedder import Embedder
from ._models import Model, list_models, pull_model, pull_model_async, remove_model
from ._native import Error
from ._options import EmbedOptions, ModelOptions, PullOptions, ReplyOptions, RerankOptions, SessionOptions
from ._session import ChatSession
from ._stream import Progress, Reply, Stream
from ._tools import Tool

__all__ = [
    "ChatSession",
    "EmbedOptions",
    "Embedder",
    "Error",
    "Model",
    "ModelOptions",
    "Progress",
    "PullOptions",
    "Reply",
    "ReplyOptions",
    "RerankOptions",
    "SessionOptions",
    "Stream",
    "Tool",
    "list_models",
    "pull_model",
    "pull_model_async",
    "remove_model",
]
__version__: str = _native.version().decode()
