"""Norms, RoPE and the Qwen decoder layer, under the published tensor names."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_DIM = 64  # Of the drafters that we train, whose widths are multiples of it.


@dataclass(frozen=True)
class LayerShape:
    """The fields carry the names of config.json."""

    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    rms_norm_eps: float

    @classmethod
    def for_width(cls, width: int, mlp_ratio: float) -> "LayerShape":
        heads = max(1, width // HEAD_DIM)
        group = next(size for size in (4, 3, 2, 1) if heads % size == 0)
        return cls(width, round(heads * mlp_ratio) * HEAD_DIM, heads, heads // group, HEAD_DIM, 1e-6)


class RmsNorm(nn.Module):
    """Scales by `offset` plus the weight."""

    def __init__(self, width: int, eps: float, *, offset: float = 0.0, bias: bool = False) -> None:
        super().__init__()
        self.eps, self.offset = eps, offset
        self.weight = nn.Parameter(torch.full((width,), 1.0 - offset))
        self.bias = nn.Parameter(torch.zeros(width)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * (self.offset + self.weight)
        return x if self.bias is None else x + self.bias

    @torch.no_grad()
    def produce(self, samples: Tensor) -> None:
        """Starts out giving each channel the size that it has in `samples`."""
        self.weight.copy_(samples.float().square().mean(0).sqrt() - self.offset)

    @torch.no_grad()
    def even_out(self, samples: Tensor) -> None:
        """Starts out giving all channels of inputs like `samples` one size, so that outliers do not drown the rest."""
        sizes = functional.rms_norm(samples.float(), samples.shape[-1:]).square().mean(0).sqrt()
        self.weight.copy_(1 / sizes.clamp(min=0.25) - self.offset)


def linear(inputs: int, outputs: int, *, bias: bool = False, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=gain * 0.5 * inputs**-0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


@dataclass(frozen=True)
class Rope:
    """Split-half rotation of the first `dims` values of each head."""

    base: float
    dims: int

    def __call__(self, heads: Tensor, positions: Tensor) -> Tensor:
        """`heads` is [..., rows, head_dim]."""
        half = self.dims // 2
        angles = positions[:, None] * self.base ** (-torch.arange(half, device=heads.device) / half)
        cos, sin = angles.cos(), angles.sin()
        low, high, rest = heads.split([half, half, heads.shape[-1] - self.dims], -1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin, rest], -1)


@dataclass(frozen=True)
class Memory:
    """Keys and values, each [..., heads, rows, head_dim]."""

    keys: Tensor
    values: Tensor

    def __add__(self, later: "Memory") -> "Memory":
        return Memory(torch.cat([self.keys, later.keys], -2), torch.cat([self.values, later.values], -2))

    def first(self, rows: int) -> "Memory":
        return Memory(self.keys[..., :rows, :], self.values[..., :rows, :])

    def attend(self, queries: Tensor, visible: Tensor) -> Tensor:
        """From queries [..., heads, rows, head_dim] to [..., rows, heads * head_dim]."""
        grouped = queries.unflatten(-3, (self.keys.shape[-3], -1)) * queries.shape[-1] ** -0.5
        scores = (grouped.flatten(-3, -2) @ self.keys.mT).unflatten(-2, grouped.shape[-3:-1])
        weights = (scores + torch.where(visible, 0, -torch.inf).to(scores.dtype)).softmax(-1)
        mixed: Tensor = (weights.flatten(-3, -2) @ self.values).reshape(queries.shape)
        return mixed.transpose(-3, -2).flatten(-2)


def split_heads(rows: Tensor, heads: int) -> Tensor:
    return torch.unflatten(rows, -1, (heads, -1)).transpose(-3, -2)


class Attention(nn.Module):
    def __init__(self, shape: LayerShape, rope: Rope, qwen3_5: bool) -> None:
        super().__init__()
        self.shape, self.rope, self.gated = shape, rope, qwen3_5
        queries = shape.num_attention_heads * shape.head_dim
        self.q_proj = linear(shape.hidden_size, queries * (2 if self.gated else 1))
        self.k_proj = linear(shape.hidden_size, shape.num_key_value_heads * shape.head_dim)
        self.v_proj = linear(shape.hidden_size, shape.num_key_value_heads * shape.head_dim)
        self.o_proj = linear(queries, shape.hidden_size, gain=0.1)
        self.q_norm = RmsNorm(shape.head_dim, shape.rms_norm_eps, offset=float(qwen3_5))
        self.k_norm = RmsNorm(shape.head_dim, shape.rms_norm_eps, offset=float(qwen3_5))

    def remember(self, x: Tensor, positions: Tensor) -> Memory:
        keys, values = (split_heads(side(x), self.shape.num_key_value_heads) for side in (self.k_proj, self.v_proj))
        return Memory(self.rope(self.k_norm(keys), positions), values)

    def forward(self, x: Tensor, positions: Tensor, memory: Memory, visible: Tensor) -> Tensor:
        queries = split_heads(self.q_proj(x), self.shape.num_attention_heads)
        if self.gated:
            queries, gates = queries.chunk(2, -1)
        mixed = memory.attend(self.rope(self.q_norm(queries), positions), visible)
        if self.gated:
            mixed = mixed * gates.transpose(-3, -2).flatten(-2).sigmoid()
        output: Tensor = self.o_proj(mixed)
        return output


class Mlp(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.gate_proj = linear(shape.hidden_size, shape.intermediate_size)
        self.up_proj = linear(shape.hidden_size, shape.intermediate_size)
        self.down_proj = linear(shape.intermediate_size, shape.hidden_size, gain=0.1)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))
        return output


class DecoderLayer(nn.Module):
    """Qwen3's layer. Qwen3.5's adds a gate on the attention, and 1 to the weights of its norms."""

    def __init__(self, shape: LayerShape, rope: Rope, *, qwen3_5: bool) -> None:
        super().__init__()
        self.input_layernorm = RmsNorm(shape.hidden_size, shape.rms_norm_eps, offset=float(qwen3_5))
        self.self_attn = Attention(shape, rope, qwen3_5)
        self.post_attention_layernorm = RmsNorm(shape.hidden_size, shape.rms_norm_eps, offset=float(qwen3_5))
        self.mlp = Mlp(shape)

    def forward(self, x: Tensor, positions: Tensor, memory: Memory, visible: Tensor) -> tuple[Tensor, Memory]:
        """`visible` is [rows, remembered rows + rows]. The memory comes back with the rows added."""
        normed = self.input_layernorm(x)
        memory += self.self_attn.remember(normed, positions)
        x = x.float() + self.self_attn(normed, positions, memory, visible)
        return x + self.mlp(self.post_attention_layernorm(x)), memory
