"""Small trained drafters in the published layouts, with every parameter random."""

import dataclasses
import functools
import subprocess

import safetensors.torch
import torch
from imports import IDS, VOCAB
from torch import nn
from torch.nn import functional
from transformers import AutoModelForCausalLM

from training.blocks import LayerShape, split_heads
from training.dflash import DFlash, DFlashConfig
from training.mtp import Mtp, MtpConfig
from training.target import Target
from training.weaver import Weaver, WeaverConfig, Woven

SHAPE = LayerShape(64, 128, 4, 2, 32, 1e-6)  # That of the tiny Qwen3.5's layers.


def randomised(module):
    torch.manual_seed(2)
    for values in module.state_dict().values():
        noise = torch.randn_like(values)
        drawn = values + 0.3 * noise if values.ndim == 1 else noise / values.shape[1] ** 0.5
        values.copy_(drawn.bfloat16())
    return module.eval()


def tiny_mtp(shape=SHAPE, vocab=VOCAB):
    return randomised(Mtp(MtpConfig(shape, vocab, rope_theta=1e4, partial_rotary_factor=0.25)))


def tiny_dflash(target_layers, **changes):
    settings = {"target_layer_ids": (1, 0), "mask_token_id": 11, "block_size": 6, **changes}
    return randomised(DFlash(DFlashConfig(SHAPE, VOCAB, target_layers, **settings)))


def tiny_woven(target_layers, kind=Weaver):
    weaver = kind(WeaverConfig(64, 64, 48, num_layers=2, num_heads=3, mlp_dim=40, K=4, candidate_pool_size=50))
    return Woven(tiny_dflash(target_layers), randomised(weaver))


class FirstWeaver(Weaver):
    """Weaver's first format: learned positions in place of RoPE, and a GELU with no gate."""

    def __init__(self, config):
        super().__init__(config)
        width, hidden = config.d_rank, config.mlp_dim
        self.pos_emb = nn.Parameter(torch.zeros(config.K, width))
        for block in self.blocks:
            del block.qkv_proj, block.gate_up_proj, block.down_proj
            block.q_proj, block.k_proj, block.v_proj = (nn.Linear(width, width, bias=False) for _ in range(3))
            block.fc1, block.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, last_state, proposals, embeddings):
        first = self.proposal_in(self.output_norm(last_state[:, None]))
        prefix = self.proposal_in(self.output_norm(proposals)) + self.pos_emb[: proposals.shape[1]]
        nodes = self.token_in(self.embed_norm(embeddings)) + self.pos_emb[: embeddings.shape[1]]
        x = torch.cat([first, prefix, nodes], 1)
        for block in self.blocks:
            heads = (
                split_heads(part(block.norm_attn(x)), block.heads)
                for part in (block.q_proj, block.k_proj, block.v_proj)
            )
            mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + block.o_proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.fc2(functional.gelu(block.fc1(block.norm_mlp(x))))
        return self.lm_head_query_in(self.out_norm(x[:, -nodes.shape[1] :]))

    def save(self, path):
        config = dataclasses.asdict(self.config) | {"encoder_mode": 3, "score_head": 4}
        del config["rope_base"]
        torch.save({"config": config, "state_dict": self.state_dict()}, path)


def saved(drafter, folder):
    folder.mkdir()
    drafter.save(folder)
    return folder


def add_mtp_head(folder, tensors):
    weights = folder / "model.safetensors"
    mtp = {f"mtp.{name}": values.contiguous() for name, values in tensors.items()}
    safetensors.torch.save_file(safetensors.torch.load(weights.read_bytes()) | mtp, weights)


def engine_drafts(cli, target, drafter):
    """Yields the source, the root's index, the path, the shortlisted tokens and their logits."""
    paths = [cli.json("show", name)["path"] for name in (target, drafter)]
    probe = [cli.program.with_name("probe_drafts"), *paths, "19", *map(str, IDS)]
    for line in subprocess.run(probe, capture_output=True, check=True, text=True).stdout.splitlines():
        (kind, root, *path), values = (part.split() for part in line.split(":"))
        yield kind, int(root), [*map(int, path)], [*map(int, values[::2])], torch.tensor([*map(float, values[1::2])])


@torch.no_grad()
def assert_drafts_match(cli, target_name, drafter_name, target_folder, drafter):
    target = Target(AutoModelForCausalLM.from_pretrained(target_folder, dtype=torch.float32))
    text = target.read(IDS, 1, drafter.layers_tapped)
    references = {"model": drafter, "marginal": drafter.dflash if isinstance(drafter, Woven) else drafter}
    readers = {kind: functools.cache(reference.read(target, text)) for kind, reference in references.items()}
    kinds = set()
    for kind, root, path, tokens, logits in engine_drafts(cli, target_name, drafter_name):
        expected = readers[kind](root)([tuple(path)])[0]
        shared = expected[tokens].isfinite()  # A near tie may swap the last of a pool.
        assert (~shared).sum() <= 1 and expected.argmax() in tokens
        assert (logits - expected[tokens])[shared].abs().max() < 0.01 * logits.std(), (kind, root, path)
        kinds.add(kind)
    assert len(kinds) == (2 if isinstance(drafter, Woven) else 1)
