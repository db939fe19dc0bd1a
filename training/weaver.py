"""Weaver (arXiv 2607.06763): a small transformer that corrects DFlash's marginals for the tokens above a node."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.blocks import Memory, RmsNorm, Rope, linear, split_heads
from training.dflash import DFlash
from training.drafter import Branch, Drafter, Expand, Guess, tokens_from
from training.errors import InputError
from training.files import replacing
from training.ranking import likeliest
from training.target import Target, Text

EPS = 1e-6


@dataclass(frozen=True)
class WeaverConfig:
    """The fields carry the names of the checkpoint."""

    d_model: int
    d_embed: int
    d_rank: int  # Weaver's own width.
    num_layers: int
    num_heads: int
    mlp_dim: int
    K: int  # The depth limit.
    candidate_pool_size: int = 512
    rope_base: float = 1e4


class WeaverBlock(nn.Module):
    def __init__(self, config: WeaverConfig) -> None:
        super().__init__()
        width = config.d_rank
        self.heads, self.rope = config.num_heads, Rope(config.rope_base, width // config.num_heads)
        self.norm_attn = RmsNorm(width, EPS, bias=True)
        self.qkv_proj = linear(width, 3 * width)
        self.o_proj = linear(width, width, gain=0.1)
        self.norm_mlp = RmsNorm(width, EPS, bias=True)
        self.gate_up_proj = linear(width, 2 * config.mlp_dim, bias=True)
        self.down_proj = linear(config.mlp_dim, width, bias=True, gain=0.1)

    def forward(self, x: Tensor, positions: Tensor, wanted: int) -> Tensor:
        """Causal attention in the order of the rows. Only the last `wanted` rows come back."""
        queries, keys, values = split_heads(self.qkv_proj(self.norm_attn(x)), 3 * self.heads).chunk(3, -3)
        order = torch.arange(len(positions), device=x.device)
        memory = Memory(self.rope(keys, positions), values)
        mixed = memory.attend(self.rope(queries[:, :, -wanted:], positions[-wanted:]), order <= order[-wanted:, None])
        x = x[:, -wanted:].float() + self.o_proj(mixed)
        gate, up = self.gate_up_proj(self.norm_mlp(x)).chunk(2, -1)
        output: Tensor = x + self.down_proj(functional.silu(gate) * up)
        return output


class Weaver(nn.Module):
    def __init__(self, config: WeaverConfig) -> None:
        super().__init__()
        self.config = config
        self.output_norm = RmsNorm(config.d_model, EPS, bias=True)  # Of the prefix's inputs, despite its name.
        self.proposal_in = linear(config.d_model, config.d_rank, bias=True)
        self.embed_norm = RmsNorm(config.d_embed, EPS, bias=True)
        self.token_in = linear(config.d_embed, config.d_rank, bias=True)
        self.blocks = nn.ModuleList(WeaverBlock(config) for _ in range(config.num_layers))
        self.out_norm = RmsNorm(config.d_rank, EPS, bias=True)
        self.lm_head_query_in = linear(config.d_rank, config.d_model, gain=0.1)

    def forward(self, last_state: Tensor, proposals: Tensor, embeddings: Tensor) -> Tensor:
        """The query of each node along paths from the root, given as embeddings [paths, nodes, d_embed].

        The prefix is the target's state before the root [paths, d_model], then DFlash's [paths, depth, d_model].
        """
        prefix = self.proposal_in(self.output_norm(torch.cat([last_state[:, None].float(), proposals], 1)))
        nodes = self.token_in(self.embed_norm(embeddings))
        x = torch.cat([prefix, nodes], 1)
        positions = torch.tensor([*range(prefix.shape[1]), *range(1, nodes.shape[1] + 1)], device=x.device)
        for block in self.blocks:
            x = block(x, positions, nodes.shape[1] if block is self.blocks[-1] else len(positions))
        queries: Tensor = self.lm_head_query_in(self.out_norm(x))
        return queries

    def save(self, path: Path) -> None:
        weights = {name: values.cpu() for name, values in self.state_dict().items()}
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save({"config": asdict(self.config), "state_dict": weights}, file)

    @classmethod
    def load(cls, path: Path) -> "Weaver":
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if "pos_emb" in checkpoint["state_dict"]:
            raise InputError(f"{path} is in Weaver's first format, with learned positions, which is not supported")
        weaver = cls(WeaverConfig(*(checkpoint["config"][field.name] for field in fields(WeaverConfig))))
        weaver.load_state_dict(checkpoint["state_dict"])
        return weaver


class Woven(Drafter):
    """DFlash with Weaver on top. Tokens outside a node's pool have a logit of minus infinity."""

    def __init__(self, dflash: DFlash, weaver: Weaver) -> None:
        super().__init__()
        self.dflash, self.weaver = dflash, weaver
        self.layers_tapped, self.depth_limit = dflash.layers_tapped, min(dflash.depth_limit, weaver.config.K)
        self.own_tokens = dflash.own_tokens

    def read(self, target: Target, text: Text) -> Callable[[int], Expand]:
        memories = self.dflash.remember(text)

        def draft_from(root: int) -> Expand:
            proposals = self.dflash(target, text, memories, text.tokens.new_tensor([root]))[0, : self.depth_limit]
            pool_size = min(self.weaver.config.candidate_pool_size, target.vocabulary)
            marginals, pools = likeliest(target.logits(proposals), pool_size)

            def expand(nodes: Sequence[Branch]) -> Tensor:
                count, depths = len(nodes), [len(node) for node in nodes]
                paths = [[int(text.tokens[root]), *node] + [0] * (max(depths) - len(node)) for node in nodes]
                prefix = text.final[root - 1].expand(count, -1), proposals.expand(count, -1, -1)
                queries = self.weaver(*prefix, target.embed(text.tokens.new_tensor(paths)))[range(count), depths]
                corrections = (target.head[pools[depths]].float() * queries[:, None]).sum(-1)
                logits = marginals.new_full((count, target.vocabulary), -torch.inf)
                return logits.scatter(1, pools[depths], marginals[depths] + corrections)

            return expand

        return draft_from

    def unroll(self, target: Target, text: Text, roots: Tensor, depth: int, head_rows: Tensor) -> list[Guess]:
        (marginal,) = self.dflash.unroll(target, text, roots, self.depth_limit, head_rows)
        queries = self.weaver(text.final[roots - 1], marginal.hidden, target.embed(tokens_from(text, roots, depth)))
        hidden, logits = marginal.hidden[:, :depth], marginal.logits[:, :depth]
        return [Guess(hidden, logits), Guess(hidden + queries, logits + functional.linear(queries, head_rows))]

    def save(self, folder: Path) -> None:
        self.weaver.save(folder / "weaver.pth")
        self.dflash.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Woven":
        return cls(DFlash.load(folder), Weaver.load(folder / "weaver.pth"))
