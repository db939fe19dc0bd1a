"""Lists, pulls and removes installed models. `home` is their folder, in place of $COPPICE_HOME."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

from . import _native
from ._native import Text
from ._options import PullOptions, to_json
from ._stream import Progress, Stream


@dataclass(frozen=True)
class Model:
    """An installed model. `source` is the hub repo, folder or file that it came from."""

    name: str
    source: str
    quant: str
    bytes: int


def list_models(*, home: str | os.PathLike[str] | None = None) -> list[Model]:
    """Sorted by name."""
    handle = _native.ModelListHandle()
    _native.models_list(Text.of(to_json({"home": home})), handle)
    models: list[Model] = []
    while pointer := _native.model_list_at(handle, len(models)):
        model = pointer.contents
        models.append(Model(str(model.name), str(model.source), str(model.quant), model.bytes))
    return models


def pull_model(
    source: str | os.PathLike[str],
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Unpack[PullOptions],
) -> str:
    """Installs a catalogue name, a hub repo, a folder or a GGUF file, and returns the model's name."""
    names: list[str] = []
    next(_start_pull(source, options, on_progress, names.append), None)
    return names[0]


async def pull_model_async(
    source: str | os.PathLike[str],
    *,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Unpack[PullOptions],
) -> str:
    """Cancelling its task stops the pull, and the next one resumes it."""
    names: list[str] = []
    await anext(_start_pull(source, options, on_progress, names.append), None)
    return names[0]


def remove_model(name: str, *, home: str | os.PathLike[str] | None = None) -> None:
    """Removes a model or an unfinished pull."""
    _native.models_remove(Text.of(name), Text.of(to_json({"home": home})))


def _start_pull(
    source: str | os.PathLike[str],
    options: PullOptions,
    on_progress: Callable[[Progress], object] | None,
    on_installed: Callable[[str], object],
) -> Stream:
    handle = _native.StreamHandle()
    _native.models_pull(Text.of(os.fspath(source)), Text.of(to_json(options)), handle)
    return Stream(handle, {}, on_progress, on_installed=on_installed)
