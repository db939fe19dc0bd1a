"""The command line."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path


def count(text: str) -> int:
    if not 0 < int(text) <= 1_000_000:
        raise argparse.ArgumentTypeError("must be from 1 to 1000000")
    return int(text)


def amount(text: str) -> float:
    if not (math.isfinite(float(text)) and 0 < float(text) <= 1000):
        raise argparse.ArgumentTypeError("must be above 0 and at most 1000")
    return float(text)


def parse_options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/train", description="Trains a drafter for a model and installs it. To resume, run it again."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a catalogue name, a hub repo or a checkpoint's folder")
    add("--out", type=Path, required=True, metavar="FOLDER", help="for the recorded answers and the drafter")
    add("--kind", choices=["mtp", "dflash"], default="mtp", help="dflash includes Weaver (default: mtp)")
    add("--prompts", type=Path, metavar="FILE", help="JSON Lines (default: built-in chat, maths and code)")
    add("--answers", type=count, metavar="N", help="prompts to train on (default: 2048, or all of a file's)")
    add("--held-out", type=count, default=32, metavar="N", help="further prompts to measure on (default: 32)")
    add("--max-tokens", type=count, default=192, metavar="N", help="the longest answer (default: 192)")
    add("--epochs", type=amount, default=2.0, metavar="X", help="passes over the answers (default: 2)")
    add("--batch", type=count, default=256, metavar="N", help="prompts answered at once (default: 256)")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--threads", type=count, metavar="N", help="CPU threads (default: all cores)")
    add("--name", help="the installed name (default: the model's, with -mtp or -dflash)")
    add("--quant", choices=["q4", "q5", "q6", "q8", "f16"], help="the installed width")
    add("--no-install", action="store_true", help="only write the drafter's folder")
    return parser.parse_args(arguments)
