"""Trains a drafter, prints the report on it and installs it."""

import fcntl
import json
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import torch

from training.errors import InputError
from training.loading import source_of
from training.options import parse_options
from training.pipeline import train


def install(options: Namespace, source: str, folder: Path) -> None:
    program = os.environ.get("COPPICE_BIN") or str(Path(__file__).resolve().parents[1] / "scripts" / "run")
    name = options.name or f"{Path(source).name}-{options.kind}"
    command = [program, "pull", str(folder.resolve()), "--target", options.model, "--name", name]
    command += ["--quant", options.quant] if options.quant else []
    if subprocess.run(command, stdout=sys.__stderr__, check=False).returncode != 0:
        raise InputError(f"the drafter is in {folder}, but this failed to install it: {shlex.join(command)}")
    print("Use it with:", shlex.join(["coppice", "run", options.model, "--draft", name]), file=sys.stderr)


def run(options: Namespace) -> None:
    source, folder = source_of(options.model), options.out / options.kind
    if options.threads:
        torch.set_num_threads(options.threads)
    options.out.mkdir(parents=True, exist_ok=True)
    with (options.out / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is using {options.out}") from None
        print(json.dumps(train(options, source, folder), indent=2), flush=True)
    if not options.no_install:
        install(options, source, folder)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        run(parse_options(arguments))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except torch.OutOfMemoryError:
        print("error: the GPU is out of memory; lower --batch or --max-tokens", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nStopped. Run the same command to go on.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
