"""Has the target answer a batch of prompts, keeping all that a drafter learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from training.ranking import likeliest
from training.target import Target, Text

LIKELIEST = 32  # Tokens kept of each distribution. Answers are sampled from these too.


@dataclass
class Answer(Text):
    """A text with the target's likeliest choices for each token after the prompt."""

    choices: Tensor  # [T - prompt_length, LIKELIEST]
    choice_logits: Tensor


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    stop_tokens: tuple[int, ...]


class RoomyLayer(DynamicLayer):
    """Appends in place. transformers' own layer copies the cache for every token, which a CPU is slow at."""

    SPARE = 32
    room: Sequence[Tensor] = ()

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
            self.keys, self.values = key_states[:, :, :0], value_states[:, :, :0]
        assert self.keys is not None and self.values is not None
        start = self.keys.shape[2]
        end = start + key_states.shape[2]
        if not self.room or len(self.room[0]) != len(self.keys) or self.room[0].shape[2] < end:
            padding = (0, 0, 0, end - start + self.SPARE)
            self.room = [torch.nn.functional.pad(old, padding) for old in (self.keys, self.values)]
        self.room[0][:, :, start:end], self.room[1][:, :, start:end] = key_states, value_states
        self.keys, self.values = (room[:, :, :end] for room in self.room)
        return self.keys, self.values


@torch.no_grad()
def answer(
    target: Target,
    prompts: Sequence[list[int]],
    layers: Sequence[int],
    sampling: Sampling,
    on_tokens: Callable[[int], object],
) -> list[Answer]:
    """Prompts are padded on the left, so that all answers start in one column."""
    device, start = target.device, max(map(len, prompts))
    shape = (len(prompts), start + sampling.max_tokens)
    starts = torch.tensor([start - len(prompt) for prompt in prompts], device=device)
    ends = torch.full_like(starts, shape[1])
    positions = torch.arange(shape[1], device=device) - starts[:, None]
    tokens = torch.zeros(shape, dtype=torch.long, device=device)
    tokens[:, :start] = torch.tensor([[0] * (start - len(prompt)) + prompt for prompt in prompts])
    final = target.head.new_empty(*shape, target.width)
    taps = target.head.new_empty(*shape, len(layers) * target.width)
    choices = tokens.new_empty(*shape, LIKELIEST)
    choice_logits = torch.empty_like(choices, dtype=torch.float32)
    stops = torch.tensor(sampling.stop_tokens, device=device)

    cache: Any = DynamicCache(config=target.model.config)
    for index, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer:
            cache.layers[index] = RoomyLayer()  # type: ignore[no-untyped-call]
    rows = torch.arange(len(prompts), device=device)  # Those still in the batch.
    for column in range(start, shape[1]):
        fed = slice(0 if column == start else column - 1, column)
        final[rows, fed], taps[rows, fed] = target.forward(
            tokens[rows, fed],
            layers,
            attention_mask=positions[rows, :column] >= 0,
            position_ids=positions[rows, fed].clamp(min=0),
            cache=cache,
            use_cache=True,
        )
        logits, ids = likeliest(target.logits(final[rows, column - 1]), LIKELIEST)
        choice_logits[rows, column], choices[rows, column] = logits, ids
        gumbel = -torch.empty_like(logits).exponential_().log()
        picked = ids.gather(1, (logits + sampling.temperature * gumbel).argmax(1, keepdim=True))[:, 0]
        tokens[rows, column] = picked
        on_tokens(int((ends > column).sum()))

        stopped = rows[torch.isin(picked, stops)]
        ends[stopped] = ends[stopped].clamp(max=column + 1)
        going = (ends[rows] > column + 1).nonzero()[:, 0]
        if len(going) == 0:
            break
        if len(going) < 0.85 * len(rows):  # Dropping rows copies the cache, so it waits for several.
            cache.reorder_cache(going)
            rows = rows[going]

    return [
        Answer(
            tokens[row, first:end],
            start - first,
            final[row, first : end - 1],
            taps[row, first : end - 1],
            choices[row, start:end],
            choice_logits[row, start:end],
        )
        for row, (first, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]
