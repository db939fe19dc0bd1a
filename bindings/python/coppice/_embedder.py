import os
from collections.abc import Callable, Sequence
from typing import Self, Unpack

from . import _native
from ._native import Text
from ._options import EmbedOptions, ModelOptions, RerankOptions, to_json
from ._stream import Progress, Stream

Vectors = list[list[float]]


def _texts_json(texts: Sequence[str]) -> Text:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts, not one str")
    return Text.of(to_json(list(texts)))


class Embedder:
    """An embedder or a reranker, which is fetched and loaded on first use. Any number of threads may use it at once."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        on_progress: Callable[[Progress], object] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        self._on_progress = on_progress
        self._handle = _native.SessionHandle()
        _native.session_open(Text.of(os.fspath(model)), Text.of(to_json(options)), self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def embed(self, texts: Sequence[str], **options: Unpack[EmbedOptions]) -> Vectors:
        """A vector for each text."""
        vectors: Vectors = []
        next(self._start_embedding(texts, options, vectors), None)
        return vectors

    async def embed_async(self, texts: Sequence[str], **options: Unpack[EmbedOptions]) -> Vectors:
        vectors: Vectors = []
        await anext(self._start_embedding(texts, options, vectors), None)
        return vectors

    def rerank(self, query: str, documents: Sequence[str], **options: Unpack[RerankOptions]) -> list[float]:
        """A score for each document, in their order."""
        scores: list[float] = []
        next(self._start_reranking(query, documents, options, scores), None)
        return scores

    async def rerank_async(self, query: str, documents: Sequence[str], **options: Unpack[RerankOptions]) -> list[float]:
        scores: list[float] = []
        await anext(self._start_reranking(query, documents, options, scores), None)
        return scores

    def close(self) -> None:
        """Cancels its work, and lets go of the model."""
        _native.session_close(self._handle)

    def _start_embedding(self, texts: Sequence[str], options: EmbedOptions, vectors: Vectors) -> Stream:
        handle = _native.StreamHandle()
        _native.session_embed(self._handle, _texts_json(texts), Text.of(to_json(options)), handle)
        return Stream(handle, {}, self._on_progress, on_vector=vectors.append)

    def _start_reranking(
        self, query: str, documents: Sequence[str], options: RerankOptions, scores: list[float]
    ) -> Stream:
        handle = _native.StreamHandle()
        _native.session_rerank(self._handle, Text.of(query), _texts_json(documents), Text.of(to_json(options)), handle)
        return Stream(handle, {}, self._on_progress, on_vector=scores.extend)
