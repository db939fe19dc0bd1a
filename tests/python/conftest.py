"""Fixtures shared by the tests that drive the built programs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from loopback_hub import Hub

ROOT = Path(__file__).resolve().parents[2]
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERTS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "marco": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
HUB_CACHE_VARIABLES = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"]

# No test takes this machine's GPU unless it asks for it, by giving Vulkan's drivers back.
VULKAN_DRIVERS = os.environ.get("VK_ICD_FILENAMES")
os.environ["VK_ICD_FILENAMES"] = os.devnull


class Cli:
    """Runs `coppice` with a store of its own, on the CPU."""

    def __init__(self, program, home):
        self.program = program
        self.home = home
        self.env = {**os.environ, "COPPICE_HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}

    def command(self, *args):
        return [str(self.program), *map(str, args)]

    def __call__(self, *args, stdin="", env=None, check=True):
        result = subprocess.run(
            self.command(*args),
            input=stdin,
            env={**self.env, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=600,
            check=False,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, **options):
        """The message of a command that must fail without crashing and without writing to stdout."""
        result = self(*args, check=False, **options)
        assert 0 < result.returncode < 128, result.stderr
        assert result.stdout == ""
        return result.stderr


@pytest.fixture(scope="session")
def bin_dir():
    return Path(os.environ.get("COPPICE_BIN_DIR", ROOT / "build" / "bin")).resolve()


@pytest.fixture(scope="session")
def make_cli(bin_dir, tmp_path_factory):
    """Makes a Cli with an empty store, for fixtures that outlive one test."""
    return lambda: Cli(bin_dir / "coppice", tmp_path_factory.mktemp("home"))


@pytest.fixture
def cli(make_cli):
    return make_cli()


@pytest.fixture(scope="session")
def smollm2_folder():
    """The SmolLM2-135M-Instruct checkpoint, in Hugging Face's cache."""
    files = ["config.json", "generation_config.json", "model.safetensors", "special_tokens_map.json", "tokenizer*.json"]
    return Path(snapshot_download(SMOLLM2, allow_patterns=files))


@pytest.fixture(scope="session")
def bert_folders():
    files = {"allow_patterns": ["*.json", "model.safetensors"], "ignore_patterns": ["onnx/*"]}
    return {name: Path(snapshot_download(repo, **files)) for name, repo in BERTS.items()}


@pytest.fixture
def hub(cli, tmp_path):
    hub = Hub()
    for name in ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", *HUB_CACHE_VARIABLES]:
        cli.env.pop(name, None)
    cli.env |= {"HF_ENDPOINT": hub.url + "/", "HF_HOME": str(tmp_path / "hf"), "no_proxy": "127.0.0.1"}
    yield hub
    hub.close()


@pytest.fixture(scope="session")
def granite_folder():
    return Path(snapshot_download(GRANITE, allow_patterns=["*config.json", "model*.safetensors*", "tokenizer.json"]))


@pytest.fixture(scope="session")
def granite(make_cli, granite_folder):
    """A store with a real mixture of experts, named granite, at f16."""
    cli = make_cli()
    cli("pull", granite_folder, "--quant", "f16", "--name", "granite")
    return cli


@pytest.fixture(scope="session")
def small(make_cli, smollm2_folder):
    """A store with SmolLM2-135M, named small, at q8."""
    cli = make_cli()
    cli("pull", smollm2_folder, "--quant", "q8", "--name", "small")
    return cli
