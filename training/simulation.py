"""Greedy tree speculation over a text that is already known, to count tokens per pass."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from training.drafter import Branch, Drafter, Expand
from training.ranking import likeliest
from training.target import Target, Text


@dataclass(frozen=True)
class TreeShape:
    """Each round gives the `width` best unexpanded nodes their `width` best children. The best `nodes` are kept."""

    nodes: int = 8  # With the root.
    width: int = 4
    rounds: int = 4

    @classmethod
    def chain(cls, nodes: int = 8) -> "TreeShape":
        return cls(nodes, 1, nodes - 1)

    @classmethod
    def best_first(cls, nodes: int = 8) -> "TreeShape":
        """Wide and deep enough to find the likeliest nodes of all."""
        return cls(nodes, nodes - 1, nodes - 1)


def grow(expand: Expand, shape: TreeShape, depth_limit: int, first: int | None = None) -> list[Branch]:
    """The nodes of a tree, best first. It stays a bare root if `first` is given and is none of the root's children."""
    scores: dict[Branch, float] = {(): 0.0}
    expanded: set[Branch] = set()
    for _ in range(shape.rounds):
        frontier = [node for node in scores if node not in expanded and len(node) < depth_limit][: shape.width]
        if not frontier:
            break
        expanded.update(frontier)
        edges, tokens = likeliest(expand(frontier).log_softmax(-1), shape.width)
        for node, its_edges, its_tokens in zip(frontier, edges.tolist(), tokens.tolist(), strict=True):
            scores |= {(*node, token): scores[node] + edge for edge, token in zip(its_edges, its_tokens, strict=True)}
        # Pruning at once gives the same tree as pruning at the end, because no child outscores its parent.
        scores = dict(sorted(scores.items(), key=lambda item: -item[1])[: shape.nodes])
        if first is not None and (first,) not in scores:
            return [()]
    return list(scores)


@torch.no_grad()
def count_passes(drafter: Drafter, target: Target, text: Text, shape: TreeShape) -> int:
    """The target's passes for all of the answer but its first token, which the prompt's pass gives."""
    draft_from, tokens = drafter.read(target, text), text.tokens.tolist()
    root, passes = text.prompt_length, 0
    while root < len(tokens) - 1:
        tree = grow(draft_from(root), shape, drafter.depth_limit, tokens[root + 1])
        root += sum(list(node) == tokens[root + 1 : root + 1 + len(node)] for node in tree)
        passes += 1
    return passes


def tokens_per_pass(drafter: Drafter, target: Target, texts: Iterable[Text], shape: TreeShape) -> float:
    tokens = passes = 0
    for text in texts:
        tokens += len(text.tokens) - text.prompt_length - 1
        passes += count_passes(drafter, target, text, shape)
    return tokens / passes if passes else 1.0
