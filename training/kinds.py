"""The kinds of drafter that can be trained: how each starts out, is trained and is measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from training.answering import Answer
from training.blocks import HEAD_DIM, LayerShape
from training.dflash import DFlash, DFlashConfig
from training.drafter import Drafter
from training.fitting import Recipe
from training.loss import token_mass
from training.mtp import Mtp, MtpConfig
from training.simulation import TreeShape
from training.target import Target
from training.weaver import Weaver, WeaverConfig, Woven

BLOCK = 8
TAPS = 4
NODES = 8


def layers_to_tap(target: Target) -> tuple[int, ...]:
    """Spread from the second layer to the last but one. Ports of DFlash disagree on whether the last is normed."""
    last = max(0, target.layer_count - 2)
    first = min(1, last)
    return tuple(sorted({first + round(index * (last - first) / (TAPS - 1)) for index in range(TAPS)}))


def new_mtp(target: Target, samples: Sequence[Answer]) -> Drafter:
    head = Mtp(MtpConfig(LayerShape.for_width(target.width, 2.7), target.vocabulary, target_model=target.name))
    head.to(target.device)
    states = torch.cat([answer.final[answer.prompt_length - 1 :] for answer in samples])
    head.pre_fc_norm_embedding.even_out(target.embed(torch.cat([answer.tokens for answer in samples])))
    head.pre_fc_norm_hidden.even_out(states)
    head.norm.produce(states)
    return head


def new_dflash(target: Target, samples: Sequence[Answer]) -> Drafter:
    rarest = target.vocabulary - 1 - int(token_mass(target, samples).flip(0).argmin())
    shape = LayerShape.for_width(target.width, 1.8)
    config = DFlashConfig(
        shape, target.vocabulary, target.layer_count, layers_to_tap(target), rarest, BLOCK, target_model=target.name
    )
    heads = min(16, max(1, 2 * shape.num_attention_heads // 3))
    width = heads * HEAD_DIM
    weaver = Weaver(WeaverConfig(target.width, target.width, width, 1, heads, 2 * width, BLOCK - 1))
    woven = Woven(DFlash(config), weaver).to(target.device)
    states = torch.cat([answer.final[answer.prompt_length - 1 :] for answer in samples])
    woven.dflash.even_out(torch.cat([answer.taps for answer in samples]))
    woven.dflash.norm.produce(states)
    weaver.embed_norm.even_out(target.embed(torch.cat([answer.tokens for answer in samples])))
    weaver.output_norm.even_out(states)
    return woven


def trials(drafter: Drafter) -> dict[str, tuple[Drafter, TreeShape]]:
    """The ways of drafting that are reported. The last is the best."""
    if not isinstance(drafter, Woven):
        return {"chain": (drafter, TreeShape.chain(NODES)), "tree": (drafter, TreeShape(NODES))}
    return {
        "chain": (drafter.dflash, TreeShape.chain(NODES)),
        "marginals": (drafter.dflash, TreeShape.best_first(NODES)),
        "weaver": (drafter, TreeShape(NODES, rounds=drafter.depth_limit)),
    }


@dataclass(frozen=True)
class Kind:
    new: Callable[[Target, Sequence[Answer]], Drafter]
    load: Callable[[Path], Drafter]
    recipe: Recipe


KINDS = {
    "mtp": Kind(new_mtp, Mtp.load, Recipe(depth=3, decay=0.6, roots_per_piece=96, pieces_per_step=10)),
    "dflash": Kind(new_dflash, Woven.load, Recipe(depth=BLOCK - 1, decay=0.6, roots_per_piece=32, pieces_per_step=16)),
}
