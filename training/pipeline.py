"""From prompts to a measured drafter. Each stage keeps its work on disk, and a later run goes on from there."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from training.answering import Sampling
from training.devices import autocast, pick_device
from training.drafter import Drafter
from training.errors import InputError
from training.files import digest, write_json, write_json_lines
from training.fitting import fit
from training.kinds import KINDS, NODES, layers_to_tap, trials
from training.loading import encode, load_target, stop_tokens
from training.prompts import Messages, built_in_prompts, read_prompts
from training.recording import Recording, record
from training.simulation import TreeShape, tokens_per_pass
from training.target import Target

BUILT_IN_ANSWERS = 2048
TEMPERATURE = 0.6  # Of the answers that are trained on. Held-out ones are greedy.


def choose_prompts(options: Namespace) -> list[Messages]:
    """The held-out ones come first."""
    if options.prompts is None:
        return built_in_prompts(options.held_out + (options.answers or BUILT_IN_ANSWERS))
    prompts = read_prompts(options.prompts)
    if len(prompts) < options.held_out + (options.answers or 1):
        raise InputError(
            f"{options.prompts} has {len(prompts)} distinct prompts, too few to hold out {options.held_out} "
            f"(--held-out) and train on {options.answers or 'the rest'}"
        )
    return prompts[: options.held_out + (options.answers or len(prompts))]


def claim(folder: Path, settings: dict[str, Any]) -> None:
    """Never overwrites another run's drafter, nor goes on from its checkpoint."""
    path = folder / "settings.json"
    if any(entry != path and entry.suffix != ".partial" for entry in folder.glob("*")):
        earlier = json.loads(path.read_bytes()) if path.exists() else {}
        if changed := [key for key, value in settings.items() if earlier.get(key) != value]:
            what = f"a run with other settings ({', '.join(changed)})" if earlier else "other files"
            raise InputError(f"{folder} holds {what}; move it away, or choose another --out")
    write_json(path, settings)


def measure(name: str, drafter: Drafter, shape: TreeShape, target: Target, held_out: Recording) -> float:
    texts = (held_out[index] for index in tqdm(range(len(held_out)), f"Measuring {name}", unit=" texts", mininterval=2))
    with autocast(target):
        return round(tokens_per_pass(drafter, target, texts, shape), 3)


def train(options: Namespace, source: str, folder: Path) -> dict[str, Any]:
    """Leaves the drafter in `folder`, and returns the report on it."""
    prompts, device = choose_prompts(options), pick_device(options.device)
    settings = {key: getattr(options, key) for key in ("held_out", "max_tokens", "epochs", "batch")}
    claim(folder, {"model": source, "answers": len(prompts) - options.held_out, "prompts": digest(prompts), **settings})
    if (folder / "report.json").exists():
        return dict(json.loads((folder / "report.json").read_bytes()))

    target, tokenizer = load_target(source, device)
    encoded = encode(prompts, tokenizer)

    def answers_to(some: list[list[int]], temperature: float) -> Recording:
        sampling = Sampling(options.max_tokens, temperature, stop_tokens(target, tokenizer))
        return record(target, some, layers_to_tap(target), sampling, options.batch, options.out / "recordings")

    recording = answers_to(encoded[options.held_out :], TEMPERATURE)
    if max(recording.lengths) < 2:
        raise InputError("no answer has two tokens, so there is nothing to learn from; raise --max-tokens")

    kind = KINDS[options.kind]

    def untrained() -> Drafter:
        torch.manual_seed(0)
        return kind.new(target, recording.sample(64))

    drafter = untrained()
    seconds = fit(drafter, target, recording, replace(kind.recipe, epochs=options.epochs), folder / "checkpoint.pt")
    drafter.save(folder)

    held_out = answers_to(encoded[: options.held_out], 0)
    write_json_lines(folder / "held_out.jsonl", ({"messages": messages} for messages in prompts[: options.held_out]))
    ways = {"untrained": [*trials(untrained()).values()][-1], **trials(kind.load(folder).to(device))}
    report = {
        "tokens_per_pass": {name: measure(name, *way, target, held_out) for name, way in ways.items()},
        "nodes": NODES,
        "held_out_tokens": sum(held_out.lengths),
        "training_tokens": sum(recording.lengths),
        "parameters": sum(parameter.numel() for parameter in drafter.parameters()),
        "device": device.type,
        "answering_seconds": round(recording.seconds),
        "training_seconds": round(seconds),
    }
    write_json(folder / "report.json", report)
    (folder / "checkpoint.pt").unlink()
    return report
