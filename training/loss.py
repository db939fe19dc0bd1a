"""How far a drafter is from the target, below some roots of a recorded answer."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from training.answering import Answer
from training.drafter import Guess
from training.target import Target

SHARPENING = 0.7  # The temperature of the distribution that is learned.
STATE_WEIGHT = 1.0
EXACT_ROWS = 2048
SAMPLED_ROWS = 512


def token_mass(target: Target, answers: Sequence[Answer]) -> Tensor:
    """The share of the target's probability that each token has in `answers`."""
    mass = torch.zeros(target.vocabulary, device=target.device)
    for answer in answers:
        mass.index_add_(0, answer.choices.flatten(), (answer.choice_logits / SHARPENING).softmax(-1).flatten())
    return mass / mass.sum()


class SampledHead:
    """The head's rows for the tokens with most mass, and a random few that stand for all the others."""

    def __init__(self, target: Target, mass: Tensor) -> None:
        exact, others = mass.argsort(descending=True).tensor_split([EXACT_ROWS])
        sampled = others[torch.randperm(len(others))[:SAMPLED_ROWS]]
        self.rows = target.head[torch.cat([exact, sampled])]
        self.log_counts = mass.new_zeros(len(self.rows))
        self.log_counts[len(exact) :] = torch.tensor(len(others) / max(1, len(sampled))).log()
        self.places = exact.new_full((target.vocabulary,), -1)
        self.places[exact] = torch.arange(len(exact), device=exact.device)


def distillation_loss(guess: Guess, answer: Answer, roots: Tensor, head: SampledHead, decay: float) -> Tensor:
    """Summed over roots: cross-entropy and the error of the state, with each depth worth `decay` of the one above."""
    depths = torch.arange(guess.logits.shape[1], device=roots.device)
    states = roots[:, None] + depths  # Those from which the target predicted the same tokens.
    weights = (states < len(answer.final)) * decay**depths / (decay**depths).sum()
    states = states.clamp(max=len(answer.final) - 1)

    choices = states + 1 - answer.prompt_length
    places = head.places[answer.choices[choices]]
    wanted = (answer.choice_logits[choices] / SHARPENING).softmax(-1) * (places >= 0)
    log_probabilities = (guess.logits + head.log_counts).log_softmax(-1)
    cross_entropy = -(wanted * log_probabilities.gather(-1, places.clamp(min=0))).sum(-1)

    spread = answer.final[answer.prompt_length - 1 :].float().var(0, correction=0).mean() + 1e-6
    state_error = functional.mse_loss(guess.hidden, answer.final[states].float(), reduction="none").mean(-1) / spread
    return (weights * (cross_entropy + STATE_WEIGHT * state_error)).sum()
