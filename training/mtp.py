"""Qwen3.5's multi-token prediction head: one decoder layer that is fed its own output."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from training.blocks import DecoderLayer, LayerShape, Memory, RmsNorm, Rope, linear
from training.drafter import Branch, Drafter, Expand, Guess, tokens_from
from training.files import write_json, write_weights
from training.target import Target, Text


@dataclass(frozen=True)
class MtpConfig:
    shape: LayerShape
    vocab_size: int
    rope_theta: float = 1e5
    partial_rotary_factor: float = 0.5
    target_model: str = ""


class Mtp(Drafter):
    """The pair of the target's state at t and the token at t + 1 sits at position t."""

    depth_limit = 32

    def __init__(self, config: MtpConfig) -> None:
        super().__init__()
        self.config, shape = config, config.shape
        self.pre_fc_norm_embedding = RmsNorm(shape.hidden_size, shape.rms_norm_eps, offset=1)
        self.pre_fc_norm_hidden = RmsNorm(shape.hidden_size, shape.rms_norm_eps, offset=1)
        self.fc = linear(2 * shape.hidden_size, shape.hidden_size)
        rope = Rope(config.rope_theta, int(shape.head_dim * config.partial_rotary_factor))
        self.layers = nn.ModuleList([DecoderLayer(shape, rope, qwen3_5=True)])
        self.norm = RmsNorm(shape.hidden_size, shape.rms_norm_eps, offset=1)

    def join(self, target: Target, hidden: Tensor, tokens: Tensor) -> Tensor:
        pair = [self.pre_fc_norm_embedding(target.embed(tokens)), self.pre_fc_norm_hidden(hidden)]
        joined: Tensor = self.fc(torch.cat(pair, -1))
        return joined

    def remember(self, target: Target, text: Text) -> Memory:
        layer = self.layers[0]
        assert isinstance(layer, DecoderLayer)
        pairs = layer.input_layernorm(self.join(target, text.final, text.tokens[1:]))
        return layer.self_attn.remember(pairs, torch.arange(len(pairs), device=pairs.device))

    def forward(self, joined: Tensor, positions: Tensor, memory: Memory, visible: Tensor) -> tuple[Tensor, Memory]:
        x, memory = self.layers[0](joined, positions, memory, visible)
        return self.norm(x), memory

    def read(self, target: Target, text: Text) -> Callable[[int], Expand]:
        whole = self.remember(target, text)

        def draft_from(root: int) -> Expand:
            memory = whole.first(root - 1)
            outputs: dict[Branch, Tensor] = {}  # In the order of their rows in the memory.

            def expand(nodes: Sequence[Branch]) -> Tensor:
                nonlocal memory
                hidden = torch.stack([outputs[node[:-1]] if node else text.final[root - 1] for node in nodes])
                tokens = text.tokens.new_tensor([node[-1] if node else int(text.tokens[root]) for node in nodes])
                positions = text.tokens.new_tensor([root - 1 + len(node) for node in nodes])
                above = [[node[: len(other)] == other for other in (*outputs, *nodes)] for node in nodes]
                visible = nn.functional.pad(torch.tensor(above, device=tokens.device), (root - 1, 0), value=True)
                hidden, memory = self(self.join(target, hidden, tokens), positions, memory, visible)
                outputs.update(zip(nodes, hidden, strict=True))
                return target.logits(hidden)

            return expand

        return draft_from

    def unroll(self, target: Target, text: Text, roots: Tensor, depth: int, head_rows: Tensor) -> list[Guess]:
        memory, hidden, outputs = self.remember(target, text), text.final[roots - 1], []
        visible = torch.arange(len(text.final), device=roots.device) < roots[:, None] - 1
        for step, tokens in enumerate(tokens_from(text, roots, depth).T):
            visible = torch.cat([visible, roots[:, None] == roots], 1)
            hidden, memory = self(self.join(target, hidden, tokens), roots - 1 + step, memory, visible)
            outputs.append(hidden)
        hidden = torch.stack(outputs, 1)
        return [Guess(hidden, target.logits(hidden, head_rows))]

    def save(self, folder: Path) -> None:
        config = self.config
        rope = {"rope_theta": config.rope_theta, "partial_rotary_factor": config.partial_rotary_factor}
        text_config = {**asdict(config.shape), "vocab_size": config.vocab_size, "rope_parameters": rope}
        write_weights(folder / "model.safetensors", self.state_dict(prefix="mtp."))
        write_json(
            folder / "config.json",
            {"model_type": "qwen3_5_mtp", "target_model": config.target_model, "text_config": text_config},
        )

    @classmethod
    def load(cls, folder: Path) -> "Mtp":
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        text = config["text_config"]
        shape = LayerShape(*(text[field.name] for field in fields(LayerShape)))
        base, share = (text["rope_parameters"][key] for key in ("rope_theta", "partial_rotary_factor"))
        head = cls(MtpConfig(shape, text["vocab_size"], base, share, config.get("target_model", "")))
        weights = load_file(folder / "model.safetensors").items()
        head.load_state_dict({name.removeprefix("mtp."): values for name, values in weights if name.startswith("mtp.")})
        return head
