"""Keeps the target's answers and states on disk, a batch to a file."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from tqdm import tqdm

from training.answering import Answer, Sampling, answer
from training.devices import work_clock
from training.files import digest, replacing
from training.target import Target

FIELDS = ("tokens", "final", "taps", "choices", "choice_logits")
SORTED_BATCHES = 4  # Prompts are sorted by length within this many batches, to save padding.


class Recording:
    """A list of answers, each read from disk when it is asked for."""

    def __init__(self, paths: Sequence[Path], device: torch.device) -> None:
        self.device = device
        files = [safe_open(path, "pt") for path in paths]
        self.places = [(file, row) for file in files for row in range(int(file.metadata()["answers"]))]
        self.lengths: list[int] = [file.get_slice(f"{row}.choices").get_shape()[0] for file, row in self.places]
        self.seconds = sum(float(file.metadata()["seconds"]) for file in files)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Answer:
        file, row = self.places[index]
        fields = {name: file.get_tensor(f"{row}.{name}").to(self.device) for name in FIELDS}
        return Answer(prompt_length=len(fields["tokens"]) - self.lengths[index], **fields)

    def sample(self, count: int) -> list[Answer]:
        """About `count` answers, evenly spaced."""
        return [self[index] for index in range(0, len(self), max(1, len(self) // count))]


def record(
    target: Target,
    prompts: Sequence[list[int]],
    layers: Sequence[int],
    sampling: Sampling,
    batch_size: int,
    folder: Path,
) -> Recording:
    """A file is named after all that decides its contents, so whatever an earlier run recorded is used again."""
    group = SORTED_BATCHES * batch_size
    ordered = [prompt for at in range(0, len(prompts), group) for prompt in sorted(prompts[at : at + group], key=len)]
    batches = [ordered[at : at + batch_size] for at in range(0, len(ordered), batch_size)]
    paths = [folder / f"{digest([target.name, batch, layers, asdict(sampling)])}.safetensors" for batch in batches]
    missing = [(batch, path) for batch, path in zip(batches, paths, strict=True) if not path.exists()]
    for number, (batch, path) in enumerate(missing, len(batches) - len(missing) + 1):
        torch.manual_seed(int(path.stem, 16))
        began = work_clock(target.device)
        with tqdm(desc=f"Answering batch {number} of {len(batches)}", unit=" tokens", mininterval=2) as progress:
            answers = answer(target, batch, layers, sampling, progress.update)
        ended = work_clock(target.device)
        tensors = {
            f"{row}.{name}": getattr(one, name).cpu().clone() for row, one in enumerate(answers) for name in FIELDS
        }
        with replacing(path) as partial:
            save_file(tensors, partial, {"answers": str(len(answers)), "seconds": str(ended - began)})
    return Recording(paths, target.device)
