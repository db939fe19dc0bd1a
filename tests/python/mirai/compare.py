"""compare.py BIN_DIR FOLDER: installs what write.py wrote, and prints its size and its KL divergence from lalamo."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def log_softmax(logits):
    shifted = logits.astype(float) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def main(programs, folder):
    expected = np.load(folder / "expected.npz")
    theirs = log_softmax(expected["logits"])
    size = sum(path.stat().st_size for path in folder.rglob("*.safetensors"))
    print(f"lalamo in BF16: KL {expected['rounding']:.2g}")
    for name, options in (("kept", []), ("f16", ["--quant", "f16"])):
        with tempfile.TemporaryDirectory() as home:
            env = os.environ | {"COPPICE_HOME": home}
            subprocess.run([programs / "coppice", "pull", folder, "--name", name, *options], env=env, check=True)
            path = json.loads(subprocess.check_output([programs / "coppice", "show", name, "--json"], env=env))["path"]
            output = subprocess.check_output([programs / "probe_logits", path, "cpu", *map(str, expected["ids"])])
            ours = log_softmax(np.frombuffer(output, np.float32).reshape(theirs.shape))
            divergence = (np.exp(theirs) * (theirs - ours)).sum(-1).mean()
            print(f"{name}: KL {divergence:.2g}, {Path(path).stat().st_size / size:.3f} times the size of the weights")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
