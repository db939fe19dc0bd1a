"""Times embedding and a picture beside llama-server, in turn, with a fresh server for each measurement."""

import argparse
import base64
import io
import json
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from engines import LOOPBACK, llama_server
from PIL import Image
from serving import coppice_server

PASSAGES = 1000
PASSAGE_WORDS = (40, 100)
TEXTS_IN_A_REQUEST = 50
PROSE = Path(__file__).resolve().parents[1] / "src/calibration/sample_text.txt"


def post(address: str, path: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(address + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with LOOPBACK.open(request) as response:
        return json.load(response)


def passages() -> list[str]:
    words, random = re.findall(r"\b[A-Za-z][a-z]+\b[.,]?", PROSE.read_text()), np.random.default_rng(0)
    starts = random.integers(len(words) - PASSAGE_WORDS[1], size=PASSAGES)
    return [" ".join(words[start : start + random.integers(*PASSAGE_WORDS)]) for start in starts]


def time_embedding(address: str, clients: int) -> dict[str, float]:
    texts = passages()

    def embed(first: int) -> Any:
        return post(
            address, "/v1/embeddings", {"input": texts[first : first + TEXTS_IN_A_REQUEST], "encoding_format": "base64"}
        )

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        tokens = sum(
            reply["usage"]["prompt_tokens"] for reply in pool.map(embed, range(0, PASSAGES, TEXTS_IN_A_REQUEST))
        )
    return {"seconds": time.perf_counter() - start, "tokens": tokens}


def time_picture(address: str) -> dict[str, float]:
    file = io.BytesIO()
    Image.effect_mandelbrot((1024, 768), (-2, -1.1, 1, 1.1), 60).convert("RGB").save(file, "JPEG")
    url = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    messages = [
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is this?"}],
        }
    ]
    figures: dict[str, float] = {}
    for name in ("first turn", "next turn"):
        start = time.perf_counter()
        reply = post(address, "/v1/chat/completions", {"messages": messages, "max_tokens": 1, "temperature": 0})
        figures |= {f"{name}, seconds": time.perf_counter() - start, f"{name}, tokens": reply["usage"]["prompt_tokens"]}
        messages += [reply["choices"][0]["message"], {"role": "user", "content": "Which colours does it have?"}]
    return figures


def report(title: str, runs: list[dict[str, float]]) -> None:
    print(title, {name: round(median(run[name] for run in runs), 3) for name in runs[0]}, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True)
    parser.add_argument("--embedder", nargs=2, metavar=("MODEL", "GGUF"))
    parser.add_argument("--seer", nargs=3, metavar=("MODEL", "GGUF", "MMPROJ"), help="its tower must be installed")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    runs: dict[str, list[dict[str, float]]] = {}
    for _ in range(arguments.repeats):
        if arguments.embedder:
            model, gguf = arguments.embedder
            with coppice_server(model) as address:
                runs.setdefault("Coppice, embedding", []).append(time_embedding(address, 2))
            for slots in (1, 4):  # More slots share a pass, but attend over each other's masked tokens.
                with llama_server(arguments.llama_server, ["-m", gguf, "--embeddings", "-np", slots]) as address:
                    runs.setdefault(f"llama-server with {slots} slots, embedding", []).append(
                        time_embedding(address, 2)
                    )
        if arguments.seer:
            model, gguf, mmproj = arguments.seer
            with coppice_server(model) as address:
                runs.setdefault("Coppice, a picture", []).append(time_picture(address))
            with llama_server(arguments.llama_server, ["-m", gguf, "--mmproj", mmproj]) as address:
                runs.setdefault("llama-server, a picture", []).append(time_picture(address))
    for title, results in runs.items():
        report(title, results)


if __name__ == "__main__":
    main()
