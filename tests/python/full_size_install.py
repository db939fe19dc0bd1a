"""Installs a 14 GB checkpoint in Gemma 4 26B's MLX layout from a loopback hub, killing and resuming the pull.

    python tests/python/full_size_install.py CONFIG.json TOKENIZER.json [NAME]

CONFIG.json is that of mlx-community/gemma-4-26b-a4b-it-4bit. The weights are noise, made as they are served, and the
model stays installed for benchmarks. It takes minutes and 15 GB of disk, so it is no part of CI.
"""

import bisect
import json
import math
import os
import random
import struct
import subprocess
import sys
import time
from pathlib import Path

from loopback_hub import Hub

PROGRAM = Path(os.environ.get("COPPICE_BIN_DIR", Path(__file__).resolve().parents[2] / "build" / "bin")) / "coppice"
NOISE = random.Random(0).randbytes(61 << 20)
SHARDS = 3
TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}"


def constant(value):
    return struct.pack("<f", value)[2:] * (1 << 16)  # BF16


def matrix(name, shape, bits=4):
    """Yields the name, type, shape and repeating bytes of each tensor."""
    *outer, cols = shape
    scale = 3.5 / 2**bits / math.sqrt(cols)
    yield f"{name}.weight", "U32", [*outer, cols * bits // 32], NOISE
    yield f"{name}.scales", "BF16", [*outer, cols // 64], constant(scale)
    yield f"{name}.biases", "BF16", [*outer, cols // 64], constant(-scale * (2**bits - 1) / 2)


def layer_tensors(text, index):
    name = f"language_model.model.layers.{index}"
    width, experts, hidden = text["hidden_size"], text["num_experts"], text["moe_intermediate_size"]
    full = text["layer_types"][index] == "full_attention"
    head = text["global_head_dim" if full else "head_dim"]
    queries = text["num_attention_heads"] * head
    keys = text["num_global_key_value_heads" if full else "num_key_value_heads"] * head
    shapes = {"self_attn.q_proj": [queries, width], "self_attn.k_proj": [keys, width]}
    shapes |= {"self_attn.o_proj": [width, queries]} | ({} if full else {"self_attn.v_proj": [keys, width]})
    for block, outer, inner in ("mlp", [], text["intermediate_size"]), ("experts.switch_glu", [experts], hidden):
        shapes |= {f"{block}.{part}_proj": [*outer, inner, width] for part in ("gate", "up")}
        shapes[f"{block}.down_proj"] = [*outer, width, inner]
    for part, shape in shapes.items():
        yield from matrix(f"{name}.{part}", shape)
    yield from matrix(f"{name}.router.proj", [experts, width], bits=8)
    norms = ["input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm", "pre_feedforward_layernorm_2"]
    norms += [f"post_feedforward_layernorm{suffix}" for suffix in ("", "_1", "_2")]
    sizes = {f"{norm}.weight": width for norm in norms} | {f"self_attn.{x}_norm.weight": head for x in "qk"}
    sizes |= {"router.scale": width, "router.per_expert_scale": experts, "layer_scalar": 1}
    for part, size in sizes.items():
        yield f"{name}.{part}", "BF16", [size], constant(1)


class Shard:
    """The bytes of a safetensors file, made when they are sliced."""

    def __init__(self, tensors):
        header, end = {}, 0
        for name, kind, shape, _ in tensors:
            begin, end = end, end + math.prod(shape) * (4 if kind == "U32" else 2)
            header[name] = {"dtype": kind, "shape": shape, "data_offsets": [begin, end]}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        self.patterns = [struct.pack("<Q", len(text)) + text, *(tensor[3] for tensor in tensors)]
        self.ends = [8 + len(text), *(8 + len(text) + entry["data_offsets"][1] for entry in header.values())]

    def __len__(self):
        return self.ends[-1]

    def __getitem__(self, part):
        out, at = bytearray(), part.start
        while at < part.stop:
            index = bisect.bisect_right(self.ends, at)
            pattern = memoryview(self.patterns[index])
            piece = pattern[at % len(pattern) :][: min(part.stop, self.ends[index]) - at]
            out += piece
            at += len(piece)
        return out


def checkpoint(config_path, tokenizer_path):
    text = json.loads(config_path.read_text())["text_config"]
    layers = text["num_hidden_layers"]
    groups = [[] for _ in range(SHARDS)]
    groups[0] += matrix("language_model.model.embed_tokens", [text["vocab_size"], text["hidden_size"]])
    for index in range(layers):
        groups[index * SHARDS // layers] += layer_tensors(text, index)
    groups[-1].append(("language_model.model.norm.weight", "BF16", [text["hidden_size"]], constant(1)))
    groups[-1] += [(f"vision_tower.encoder.layers.{i}.weight", "BF16", [4304, 4608], NOISE) for i in range(27)]
    files, index = {}, {}
    for number, tensors in enumerate(groups, 1):
        random.Random(number).shuffle(tensors)  # MLX writes them in no particular order.
        name = f"model-{number:05}-of-{SHARDS:05}.safetensors"
        files[name] = Shard(tensors)
        index |= {tensor[0]: name for tensor in tensors}
    return files | {
        "model.safetensors.index.json": json.dumps({"weight_map": index}).encode(),
        "config.json": config_path.read_bytes(),
        "tokenizer.json": tokenizer_path.read_bytes(),
        "chat_template.jinja": TEMPLATE.encode(),
    }


if sys.platform != "linux":
    sys.exit("This reads a process's memory from /proc, so it needs Linux.")


def pull(hub, name, kill_after=math.inf):
    """Returns the exit status, and the most memory and disk that it took."""
    store = Path(os.environ["COPPICE_HOME"])
    process = subprocess.Popen([PROGRAM, "pull", hub.repo, "--name", name], env={**os.environ, "HF_ENDPOINT": hub.url})
    most_memory = most_disk = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        most_memory = max(most_memory, int(status[0]) * 1024 if status else 0)
        most_disk = max(most_disk, sum(file.stat().st_blocks * 512 for file in store.rglob(f"{name}.*")))
        if hub.weight_bytes_sent() > kill_after:
            process.kill()
        time.sleep(0.25)
    return process.returncode, most_memory, most_disk


def main(config_path, tokenizer_path, name="gemma-shape"):
    files = checkpoint(Path(config_path), Path(tokenizer_path))
    size = sum(len(data) for data in files.values())
    hub = Hub()
    hub.publish_hashes = False
    hub.refs["main"] = "1" * 40
    hub.commits["1" * 40] = {file: (data, "0" * 64) for file, data in files.items()}
    started = time.monotonic()
    killed, resumed = pull(hub, name, kill_after=size // 4), pull(hub, name)
    assert killed[0] < 0
    assert resumed[0] == 0
    installed = json.loads(subprocess.check_output([PROGRAM, "show", name, "--json"]))["bytes"]
    memory, disk = max(killed[1], resumed[1]), max(killed[2], resumed[2])
    print(
        f"checkpoint {size / 1e9:.2f} GB, sent {hub.weight_bytes_sent() / 1e9:.2f} GB in {len(hub.requests)} requests"
    )
    print(f"installed {installed / 1e9:.2f} GB in {time.monotonic() - started:.0f} s")
    print(f"most memory {memory / 1e6:.0f} MB, most disk {disk / 1e9:.2f} GB")
    assert hub.weight_bytes_sent() < size


if __name__ == "__main__":
    main(*sys.argv[1:])
