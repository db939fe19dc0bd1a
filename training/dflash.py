"""DFlash (arXiv 2602.06036): Qwen3 layers that predict a whole block of tokens in one pass."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from training.blocks import DecoderLayer, LayerShape, Memory, RmsNorm, Rope, linear
from training.drafter import Drafter, Expand, Guess
from training.errors import InputError
from training.files import write_json, write_weights
from training.target import Target, Text


@dataclass(frozen=True)
class DFlashConfig:
    shape: LayerShape
    vocab_size: int
    num_target_layers: int
    target_layer_ids: tuple[int, ...]
    mask_token_id: int
    block_size: int = 8
    layer_types: tuple[str, ...] = ("full_attention", "full_attention")
    sliding_window: int | None = None
    is_causal: bool | None = None  # Within the block. By default, sliding layers are and full layers are not.
    rope_theta: float = 1e5
    target_model: str = ""


def default_taps(target_layers: int, count: int) -> tuple[int, ...]:
    """z-lab's choice for a config that names none."""
    if count == 1:
        return (target_layers // 2,)
    return tuple(round(1 + index * (target_layers - 4) / (count - 1)) for index in range(count))


class DFlash(Drafter):
    tap_scales: Tensor

    def __init__(self, config: DFlashConfig) -> None:
        super().__init__()
        self.config, shape = config, config.shape
        self.layers_tapped, self.depth_limit = config.target_layer_ids, config.block_size - 1
        self.own_tokens = (config.mask_token_id,)
        self.fc = linear(len(self.layers_tapped) * shape.hidden_size, shape.hidden_size)
        self.hidden_norm = RmsNorm(shape.hidden_size, shape.rms_norm_eps)
        rope = Rope(config.rope_theta, shape.head_dim)
        self.layers = nn.ModuleList(DecoderLayer(shape, rope, qwen3_5=False) for _ in config.layer_types)
        self.norm = RmsNorm(shape.hidden_size, shape.rms_norm_eps)
        self.register_buffer("tap_scales", torch.ones(self.fc.in_features), persistent=False)

    def even_out(self, taps: Tensor) -> None:
        """The residual stream grows with depth, so training scales each tap. `save` folds the scales into `fc`."""
        sizes = taps.float().unflatten(1, (len(self.layers_tapped), -1)).square().mean(2).sqrt().median(0).values
        self.tap_scales = (sizes.min() / sizes).repeat_interleave(self.config.shape.hidden_size)

    def remember(self, text: Text) -> list[Memory]:
        context = self.hidden_norm(self.fc(text.taps * self.tap_scales))
        positions = torch.arange(len(context), device=context.device)
        return [
            layer.self_attn.remember(context, positions) for layer in self.layers if isinstance(layer, DecoderLayer)
        ]

    def forward(self, target: Target, text: Text, memories: list[Memory], roots: Tensor) -> Tensor:
        """[roots, block_size - 1, width]: the normed states that predict the tokens after each root."""
        config = self.config
        tokens = roots.new_full((len(roots), config.block_size), config.mask_token_id)
        tokens[:, 0] = text.tokens[roots]
        positions = (roots[:, None] + torch.arange(config.block_size, device=roots.device)).flatten()
        root_of = roots.repeat_interleave(config.block_size)[:, None]
        earlier = torch.arange(len(text.taps), device=roots.device)
        x = target.embed(tokens.flatten())
        for layer, kind, memory in zip(self.layers, config.layer_types, memories, strict=True):
            context, block = earlier < root_of, root_of == root_of.T
            sliding = kind == "sliding_attention"
            if sliding and config.sliding_window:
                context &= positions[:, None] - earlier < config.sliding_window
            if sliding if config.is_causal is None else config.is_causal:
                block &= positions <= positions[:, None]
            x, _ = layer(x, positions, memory, torch.cat([context, block], 1))
        hidden: Tensor = self.norm(x.unflatten(0, tokens.shape)[:, 1:])
        return hidden

    def read(self, target: Target, text: Text) -> Callable[[int], Expand]:
        memories = self.remember(text)

        def draft_from(root: int) -> Expand:
            marginals = target.logits(self(target, text, memories, text.tokens.new_tensor([root]))[0])
            return lambda nodes: marginals[[len(node) for node in nodes]]

        return draft_from

    def unroll(self, target: Target, text: Text, roots: Tensor, depth: int, head_rows: Tensor) -> list[Guess]:
        hidden = self(target, text, self.remember(text), roots)[:, :depth]
        return [Guess(hidden, target.logits(hidden, head_rows))]

    def save(self, folder: Path) -> None:
        config = self.config
        write_weights(
            folder / "model.safetensors", {**self.state_dict(), "fc.weight": self.fc.weight * self.tap_scales}
        )
        settings = {
            "architectures": ["DFlashDraftModel"],
            "model_type": "qwen3",
            "target_model": config.target_model,
            **asdict(config.shape),
            "attention_bias": False,
            "dflash_config": {key: getattr(config, key) for key in ("block_size", "mask_token_id", "target_layer_ids")},
            "dtype": "bfloat16",
            "hidden_act": "silu",
            "layer_types": config.layer_types,
            "max_position_embeddings": 262144,
            "num_hidden_layers": len(config.layer_types),
            "num_target_layers": config.num_target_layers,
            "rope_parameters": {"rope_theta": config.rope_theta, "rope_type": "default"},
            "sliding_window": config.sliding_window,
            "use_sliding_window": config.sliding_window is not None,
            "vocab_size": config.vocab_size,
        }
        write_json(
            folder / "config.json", settings | ({} if config.is_causal is None else {"is_causal": config.is_causal})
        )

    @classmethod
    def load(cls, folder: Path) -> "DFlash":
        """Reads both revisions of the config."""
        settings = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
        if rope.get("rope_type", rope.get("type", "default")) != "default":
            raise InputError(f"{folder}: scaled RoPE is not supported")
        settings |= settings["dflash_config"] | rope
        layers, target_layers = settings["num_hidden_layers"], settings["num_target_layers"]
        config = DFlashConfig(
            shape=LayerShape(*(settings[field.name] for field in fields(LayerShape))),
            vocab_size=settings["vocab_size"],
            num_target_layers=target_layers,
            target_layer_ids=tuple(settings.get("target_layer_ids") or default_taps(target_layers, layers)),
            mask_token_id=settings["mask_token_id"],
            block_size=settings["block_size"],
            layer_types=tuple(settings.get("layer_types") or ["full_attention"] * layers),
            sliding_window=settings.get("sliding_window"),
            is_causal=settings.get("is_causal"),
            rope_theta=settings["rope_theta"],
            target_model=settings.get("target_model", ""),
        )
        dflash = cls(config)
        dflash.load_state_dict(load_file(folder / "model.safetensors"))
        return dflash
