"""Our logits beside those of transformers."""

import subprocess

import numpy as np
import torch
from transformers import AutoModelForCausalLM


def logits_of(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids]), use_cache=False).logits[0]


def reference_logits(folder, ids):
    return logits_of(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), ids)


def installed_logits(cli, name, ids, device="cpu"):
    probe = [cli.program.with_name("probe_logits"), cli.json("show", name)["path"], device, *map(str, ids)]
    logits = np.frombuffer(subprocess.run(probe, capture_output=True, check=True).stdout, np.float32)
    return torch.tensor(logits).reshape(len(ids), -1)


def installed_divergences(cli, name, ids, expected, device="cpu"):
    """KL(transformers || ours) at each position."""
    ours = installed_logits(cli, name, ids, device).double().log_softmax(-1)
    theirs = expected.double().log_softmax(-1)
    return (theirs.exp() * (theirs - ours)).sum(-1)


def divergences(cli, folder, quant, ids, expected, device="cpu"):
    cli("pull", folder, "--quant", quant, "--name", quant)
    return installed_divergences(cli, quant, ids, expected, device)
