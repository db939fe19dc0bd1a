"""Writes files so that a kill leaves either the old one or the new one."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save_file


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a name to write to, which becomes `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    yield partial
    partial.replace(path)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def write_json_lines(path: Path, values: Iterable[object]) -> None:
    with replacing(path) as partial:
        partial.write_text("".join(json.dumps(value) + "\n" for value in values), encoding="utf-8")


def write_weights(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    """In bfloat16, as drafters are published."""
    with replacing(path) as partial:
        save_file({name: values.detach().to("cpu", torch.bfloat16) for name, values in weights.items()}, partial)


def digest(value: object) -> str:
    """A short name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
