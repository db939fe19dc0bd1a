"""Loads the target with transformers, and turns prompts into its tokens."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoTokenizer

from training.devices import fastest_dtype
from training.errors import InputError
from training.prompts import Messages
from training.target import Target

CATALOGUE = Path(__file__).resolve().parents[1] / "src" / "store" / "catalogue.json"
MAX_PROMPT_TOKENS = 4096


def source_of(model: str) -> str:
    """A hub repo, or a folder's full path."""
    if Path(model).is_dir():
        return str(Path(model).resolve())
    sources: dict[str, str] = {entry["name"]: entry["source"] for entry in json.loads(CATALOGUE.read_bytes())}
    if model not in sources and (model.count("/") != 1 or model.startswith(("/", "."))):
        raise InputError(f"{model} is not a folder, a catalogue name or a hub repo (owner/name)")
    return sources.get(model, model)


def load_target(source: str, device: torch.device) -> tuple[Target, Any]:
    """The target and its tokenizer. Neither a pickle nor the checkpoint's own code is loaded."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        model: Any = AutoModelForCausalLM.from_pretrained(
            source, dtype=fastest_dtype(device), use_safetensors=True, trust_remote_code=False
        )
    except Exception as error:  # transformers and the libraries under it share no base class.
        raise InputError(f"cannot load {source}: {error}") from error
    return Target(model.to(device), source), tokenizer


def stop_tokens(target: Target, tokenizer: Any) -> tuple[int, ...]:
    configured = target.model.generation_config.eos_token_id
    stops = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
    return tuple(sorted(stops - {None}))


def encode(prompts: Sequence[Messages], tokenizer: Any) -> list[list[int]]:
    """A model without a chat template continues the last message."""
    encoded = []
    for messages in prompts:
        last = messages[-1]["content"]
        try:
            if tokenizer.chat_template:
                tokens = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
            else:
                tokens = tokenizer.encode(last)
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses the prompt {last[:60]!r}: {error}") from None
        if len(tokens) > MAX_PROMPT_TOKENS:
            raise InputError(f"the prompt {last[:60]!r} has {len(tokens)} tokens; the limit is {MAX_PROMPT_TOKENS}")
        encoded.append(tokens)
    return encoded
