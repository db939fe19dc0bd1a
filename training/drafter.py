"""What the trainer and the simulator ask of a drafter.

A root is the index in a text of the last emitted token. The drafter sees the tokens up to it, and the target's states
before it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from training.target import Target, Text

Branch = tuple[int, ...]  # A node, as the drafted tokens from below the root down to it. The root is ().
Expand = Callable[[Sequence[Branch]], Tensor]  # Logits of the nodes' children. Parents must have been expanded.


class Guess(NamedTuple):
    """For each root and each token after it."""

    hidden: Tensor  # [roots, depth, width]
    logits: Tensor  # [roots, depth, head rows]


class Drafter(nn.Module, ABC):
    layers_tapped: Sequence[int] = ()
    own_tokens: Sequence[int] = ()  # Those that it reads though they are not in the text.
    depth_limit: int  # Of the nodes that it can propose.

    @abstractmethod
    def read(self, target: Target, text: Text) -> Callable[[int], Expand]:
        """Takes in a text, to draft from any root in it."""

    @abstractmethod
    def unroll(self, target: Target, text: Text, roots: Tensor, depth: int, head_rows: Tensor) -> list[Guess]:
        """For training: follows the text itself below many roots at once. Each stage of the drafter makes a guess."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Writes the published layout."""


def tokens_from(text: Text, roots: Tensor, count: int) -> Tensor:
    """[roots, count], starting with each root. Past the end of the text, its last token repeats."""
    return text.tokens[(roots[:, None] + torch.arange(count, device=roots.device)).clamp(max=len(text.tokens) - 1)]


@torch.no_grad()
def node_logits(drafter: Drafter, target: Target, tokens: Sequence[int], path: Sequence[int] = ()) -> Tensor:
    """The drafter's logits for what follows `tokens`, whose last is the root, and then the drafted `path`."""
    expand = drafter.read(target, target.read(tokens, len(tokens) - 1, drafter.layers_tapped))(len(tokens) - 1)
    return [expand([tuple(path[:depth])]) for depth in range(len(path) + 1)][-1][0]
