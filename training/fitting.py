"""The training loop."""

import math
import random
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from training.devices import autocast, work_clock
from training.drafter import Drafter
from training.files import replacing
from training.loss import SampledHead, distillation_loss, token_mass
from training.muon import Muon
from training.recording import Recording
from training.target import Target

CHECKPOINT_SECONDS = 60.0
MATRIX_RATE = 0.01
VECTOR_RATE = 0.005
WARM_UP = 0.03  # Of the steps.
STATISTICS_ANSWERS = 512


@dataclass(frozen=True)
class Recipe:
    depth: int  # Tokens that are predicted below each root.
    decay: float
    roots_per_piece: int  # Attention within a piece costs the square of this.
    pieces_per_step: int
    epochs: float = 1


Piece = tuple[int, list[int]]  # An answer, and some roots in it, counted from the end of its prompt.


def plan_steps(lengths: list[int], recipe: Recipe) -> list[list[Piece]]:
    """In one epoch, each token of each answer but its last is a root once."""
    generator = random.Random(0)
    pieces: list[Piece] = []
    for epoch in range(math.ceil(recipe.epochs)):
        fresh = []
        for index, length in enumerate(lengths):
            roots = generator.sample(range(length - 1), length - 1)
            count = math.ceil(len(roots) / recipe.roots_per_piece)
            fresh += [(index, roots[part::count]) for part in range(count)]
        pieces += generator.sample(fresh, math.ceil(len(fresh) * min(1, recipe.epochs - epoch)))
    return [pieces[at : at + recipe.pieces_per_step] for at in range(0, len(pieces), recipe.pieces_per_step)]


def fit(drafter: Drafter, target: Target, recording: Recording, recipe: Recipe, checkpoint: Path) -> float:
    """Goes on from `checkpoint` if it exists, to the same weights as an unbroken run. Returns the seconds of work."""
    parameters = list(drafter.parameters())
    optimisers = [
        Muon([p for p in parameters if p.ndim == 2], MATRIX_RATE, target.head.dtype),
        torch.optim.AdamW([p for p in parameters if p.ndim != 2], VECTOR_RATE, betas=(0.9, 0.95), weight_decay=0),
    ]
    done, seconds = 0, 0.0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        done, seconds = saved["steps"], saved["seconds"]
        drafter.load_state_dict(saved["weights"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)

    steps = plan_steps(recording.lengths, recipe)
    usual_mass = token_mass(target, recording.sample(STATISTICS_ANSWERS))
    # Through a tied head a drafter favours the tokens that it reads, and unlearns that only if the softmax has them.
    usual_mass[list(drafter.own_tokens)] = 1
    began, saved_at = work_clock(target.device) - seconds, time.monotonic()
    progress = tqdm(range(done, len(steps)), "Training", len(steps), initial=done, unit=" steps", mininterval=2)
    for step in progress:
        torch.manual_seed(step)
        batch = [(recording[index], roots) for index, roots in steps[step]]
        head = SampledHead(target, usual_mass + token_mass(target, [answer for answer, _ in batch]))
        root_count, total = sum(len(roots) for _, roots in batch), 0.0
        with autocast(target):  # Around all pieces, so that the weights are cast once.
            for answer, offsets in batch:
                roots = answer.prompt_length + answer.tokens.new_tensor(offsets)
                guesses = drafter.unroll(target, answer, roots, recipe.depth, head.rows)
                losses = [distillation_loss(guess, answer, roots, head, recipe.decay) / root_count for guess in guesses]
                torch.autograd.backward(losses)
                total += losses[-1].item()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        rate = min((step + 1) / (WARM_UP * len(steps)), 1 - step / len(steps))
        for optimiser, peak in zip(optimisers, (MATRIX_RATE, VECTOR_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = peak * rate
            optimiser.step()
            optimiser.zero_grad()
        progress.set_postfix_str(f"loss {total:.2f}", refresh=False)

        seconds = work_clock(target.device) - began
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS or step + 1 == len(steps):
            states = [optimiser.state_dict() for optimiser in optimisers]
            state = {"steps": step + 1, "seconds": seconds, "weights": drafter.state_dict(), "optimisers": states}
            with replacing(checkpoint) as partial:
                torch.save(state, partial)
            saved_at = time.monotonic()
    return seconds
