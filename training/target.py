"""The frozen model that a drafter learns from, and whose embedding and head it borrows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class Text:
    """T tokens, and the target's states at each but the last, which is never fed to it."""

    tokens: Tensor  # [T]
    prompt_length: int
    final: Tensor  # [T - 1, width], after the final norm
    taps: Tensor  # [T - 1, taps * width], the residual stream after the tapped layers


class Target:
    def __init__(self, model: Any, name: str = "") -> None:
        """`model` is one of transformers' causal language models."""
        self.model = model.eval().requires_grad_(False)
        self.name = name
        self.config = model.config.get_text_config()
        self.decoder = model.get_decoder()
        self.head: Tensor = model.get_output_embeddings().weight
        self.vocabulary, self.width = self.head.shape
        self.layer_count: int = self.config.num_hidden_layers
        self.device = self.head.device

    def embed(self, tokens: Tensor) -> Tensor:
        """Gemma's scale is part of its embedding module, and Granite's is not."""
        rows: Tensor = self.model.get_input_embeddings()(tokens).float()
        return rows * float(getattr(self.config, "embedding_multiplier", 1.0))

    def logits(self, hidden: Tensor, rows: Tensor | None = None) -> Tensor:
        """Over the whole vocabulary, or over some `rows` of the head."""
        logits = functional.linear(hidden.to(self.head.dtype), self.head if rows is None else rows).float()
        if divisor := getattr(self.config, "logits_scaling", None):
            logits = logits / divisor
        if cap := getattr(self.config, "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        return logits

    def forward(self, tokens: Tensor, layers: Sequence[int], **inputs: Any) -> tuple[Tensor, Tensor]:
        """The final states and the taps of `layers`, for a batch of tokens."""
        with self._tapping(layers) as taps:
            final = self.decoder(input_ids=tokens, **inputs).last_hidden_state
        return final, torch.cat([final[..., :0], *(taps[layer] for layer in layers)], -1)

    @torch.no_grad()
    def read(self, tokens: Sequence[int], prompt_length: int, layers: Sequence[int] = ()) -> Text:
        ids = torch.tensor(tokens, device=self.device)
        final, taps = self.forward(ids[None, :-1], layers, use_cache=False)
        return Text(ids, prompt_length, final[0], taps[0])

    @contextmanager
    def _tapping(self, layers: Sequence[int]) -> Iterator[dict[int, Tensor]]:
        taps: dict[int, Tensor] = {}
        hooks = [
            self.decoder.layers[layer].register_forward_hook(lambda _, __, out, layer=layer: taps.update({layer: out}))
            for layer in layers
        ]
        try:
            yield taps
        finally:
            for hook in hooks:
                hook.remove()
