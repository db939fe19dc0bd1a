"""Pulls that find files in Hugging Face's cache, which its own library fills from a hub on loopback."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from test_pull import PULL, REPO, WEIGHTS, make_checkpoint, packed_bytes

OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def cache(cli, hub, monkeypatch):
    """Downloads files of the hub's repo into the cache, and gives their paths."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = Path(cli.env["HF_HOME"], "hub")

    def download(files):
        options = {"cache_dir": folder, "endpoint": hub.url, "token": False}
        paths = {name: Path(hf_hub_download(REPO, name, **options)) for name in files}
        hub.requests.clear()
        return paths

    return download


def fetched(hub, files):
    paths = [request.path for request in hub.requests if request.method == "GET" and request.status in (200, 206)]
    return {name for name in files if any(f"/{name}" in path for path in paths)}


def downloaded_model(cli):
    cli(*PULL[:-1], "downloaded", env={"HF_HUB_CACHE": str(cli.home / "empty")})
    return packed_bytes(cli, "downloaded")


def test_only_what_the_cache_lacks_is_fetched(cli, hub, cache):
    files = make_checkpoint(shards=["a.safetensors", "b.safetensors"])
    hub.publish(files)
    cache(files.keys() - {"b.safetensors"})
    cli(*PULL)
    assert fetched(hub, files) == {"b.safetensors"}
    assert packed_bytes(cli) == downloaded_model(cli)


def test_cached_weights_serve_a_later_commit_unless_it_changes_them(cli, hub, cache):
    files = make_checkpoint()
    hub.publish(files)
    cache(files)
    hub.publish(files | {"README.md": b"new"})
    cli(*PULL)
    assert hub.weight_bytes_sent() == 0
    hub.publish(make_checkpoint(seed=1))
    cli(*PULL)
    assert packed_bytes(cli) == downloaded_model(cli)


def test_a_changed_copy_is_fetched_again_or_offline_refused(cli, hub, cache):
    files = make_checkpoint()
    hub.publish(files)
    paths = cache(files)
    paths[WEIGHTS].write_bytes(files[WEIGHTS][:-4] + bytes(4))
    assert "does not match its published SHA-256" in cli.error(*PULL, env=OFFLINE)
    paths["config.json"].write_text("{}")
    cli(*PULL)
    assert fetched(hub, files) == {WEIGHTS, "config.json"}
    assert packed_bytes(cli) == downloaded_model(cli)


def test_offline_only_the_cache_is_used(cli, hub, cache):
    files = make_checkpoint()
    hub.publish(files)
    assert "HF_HUB_OFFLINE is set" in cli.error(*PULL, env={"HF_HUB_OFFLINE": "True"})
    assert hub.requests == []
    cache(files.keys() - {WEIGHTS})
    message = cli.error(*PULL, env=OFFLINE)
    assert "HF_HUB_OFFLINE is set" in message and WEIGHTS in message
    cache([WEIGHTS])
    assert "HF_HUB_OFFLINE is set" in cli.error("pull", f"{REPO}@v2", env=OFFLINE)
    cli(*PULL, env=OFFLINE)
    assert hub.requests == []
    assert packed_bytes(cli) == downloaded_model(cli)
    hub.requests.clear()
    cli(*PULL, env={"HF_HUB_OFFLINE": "0"})
    assert hub.requests != []
