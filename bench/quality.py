"""Measures what quantisation costs Coppice and llama.cpp, against one reference on the same tokens.

llama-perplexity saves the unquantised model's predictions for the second half of each window of a text. Both
quantised models are then judged by their mean KL divergence from those.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from engines import BIN, coppice_json, output_of
from numpy.typing import NDArray

WINDOW = 512
NEGLIGIBLE = -16.0  # llama-perplexity leaves out tokens whose log-probability is below this, and so do we.


def read_reference(path: Path) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float32]]]:
    """For each window, its tokens and the log-probabilities [judged position][token]."""
    window, vocab, windows = (int(size) for size in np.fromfile(path, np.int32, 3, offset=8))
    tokens = np.fromfile(path, np.int32, windows * window, offset=20).reshape(windows, window)
    stored = np.memmap(path, np.uint16, "r", offset=20 + tokens.nbytes).reshape(windows, window // 2 - 1, -1)
    for text, rows in zip(tokens, stored, strict=True):
        scale_and_floor = np.array(rows[:, :4]).view(np.float32)
        yield text, scale_and_floor[:, :1] * rows[:, 4 : 4 + vocab] + scale_and_floor[:, 1:]


def judge_coppice(model: str, reference: Path) -> str:
    path = Path(coppice_json("show", model)["path"])
    divergences, agreements = [], []
    for tokens, theirs in read_reference(reference):
        logits = np.frombuffer(output_of(BIN / "probe_logits", path, "cpu", *tokens), np.float32)
        ours = logits.reshape(len(tokens), -1)[len(tokens) // 2 : -1].astype(np.float64)
        ours -= ours.max(-1, keepdims=True)
        ours -= np.log(np.exp(ours).sum(-1, keepdims=True))
        divergences.append(np.where(theirs > NEGLIGIBLE, np.exp(theirs) * (theirs - ours), 0).sum(-1).mean())
        agreements.append((theirs.argmax(-1) == ours.argmax(-1)).mean())
    return f"{path.stat().st_size} bytes, KL {np.mean(divergences):.4f}, top-1 {100 * np.mean(agreements):.1f}%"


def judge_peer(perplexity: Path, model: Path, reference: Path) -> str:
    report = output_of(perplexity, "-m", model, "-c", WINDOW, "--kl-divergence-base", reference, "--kl-divergence")
    divergence, agreement = re.findall(r"(?:Mean +KLD|Same top p): +([\d.]+)", report.decode())
    return f"{model.stat().st_size} bytes, KL {float(divergence):.4f}, top-1 {float(agreement):.1f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="installed Coppice models")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama.cpp's programs")
    parser.add_argument("--full", type=Path, required=True, help="the unquantised GGUF file")
    parser.add_argument("--peer", type=Path, action="append", default=[], help="a quantised GGUF file")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--windows", type=int, default=40)
    parser.add_argument("--reference", type=Path, required=True, help="where the predictions are kept between runs")
    args = parser.parse_args()

    perplexity = args.llama / "llama-perplexity"
    if not args.reference.exists():
        settings = ["-f", args.text, "-c", WINDOW, "--chunks", args.windows]
        output_of(perplexity, "-m", args.full, *settings, "--kl-divergence-base", args.reference)
    for peer in args.peer:
        print(f"{peer.name}: {judge_peer(perplexity, peer, args.reference)}", flush=True)
    for model in args.models:
        print(f"{model}: {judge_coppice(model, args.reference)}", flush=True)


if __name__ == "__main__":
    main()
