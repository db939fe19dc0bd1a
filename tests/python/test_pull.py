"""`pull`, `list`, `show`, `verify` and `rm`, against a hub on loopback and once against the real one."""

import json
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from conftest import SMOLLM2
from loopback_hub import Hub

REPO = Hub.repo
WEIGHTS = "model.safetensors"


def make_checkpoint(seed=0, width=32, vocab=64, shards=None):
    """The files of a one-layer Llama. Its tied head is stored too: a pull must hash it without using it."""
    config = {
        "model_type": "llama",
        "vocab_size": vocab,
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "tie_word_embeddings": True,
    }
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
    }
    layer = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (2 * width, width), "mlp.up_proj": (2 * width, width)}
    layer |= {"mlp.down_proj": (width, 2 * width), "input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (vocab, width), "model.norm": (width,), "lm_head": (64, width)}
    random = np.random.default_rng(seed)
    tensors = {f"{name}.weight": random.random(shape, np.float32) for name, shape in shapes.items()}

    shards = shards or [WEIGHTS]
    places = {name: shards[index % len(shards)] for index, name in enumerate(tensors)}
    documents = {"config.json": config, "tokenizer.json": tokenizer}
    if shards != [WEIGHTS]:
        documents["model.safetensors.index.json"] = {"weight_map": places}
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    for shard in shards:
        files[shard] = safetensors.numpy.save({name: tensors[name] for name in tensors if places[name] == shard})
    return files


@pytest.fixture(scope="module")
def large():
    """Two versions of a checkpoint of 27 MB, which is downloaded in four parts."""
    return [make_checkpoint(seed, width=512, vocab=8000) for seed in range(2)]


PULL = ["pull", REPO, "--quant", "f16", "--name", "tiny"]


def packed_bytes(cli, name="tiny"):
    return Path(cli.json("show", name)["path"]).read_bytes()


def names(cli, kind="models"):
    return [model["model"] for model in cli.json("list")[kind]]


def store_files(cli):
    return sorted(path.name for path in cli.home.rglob("*") if path.is_file())


def assert_same_as_a_clean_pull(cli, hub):
    hub.break_at = hub.corrupt_at = None
    cli(*PULL[:-1], "clean")
    assert store_files(cli) == ["clean.coppice", "tiny.coppice"]
    same = packed_bytes(cli) == packed_bytes(cli, "clean")
    assert same
    cli("verify", "tiny")


def break_once(hub, offset, then=lambda: None):
    def on_break():
        hub.break_at = None
        then()

    hub.break_at, hub.on_break = offset, on_break


@pytest.fixture
def stalled_pull(cli, hub, large):
    """A running pull that has stored some of the weights, and gets nothing past the middle."""
    hub.publish(large[0])
    release = threading.Event()
    hub.break_at, hub.on_break = len(large[0][WEIGHTS]) // 2, release.wait
    with subprocess.Popen(cli.command(*PULL), env=cli.env, stderr=subprocess.PIPE, text=True) as process:
        try:
            while sum(model["bytes"] for model in cli.json("list")["unfinished"]) < 6e6:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            hub.break_at = None
            yield process
        finally:
            process.kill()
            release.set()


@pytest.mark.parametrize("redirect", [True, False])
def test_a_hub_gives_the_same_weights_as_a_folder(cli, hub, large, tmp_path, redirect):
    hub.redirect = redirect
    commit = hub.publish(large[0])
    cli(*PULL)
    assert cli.json("show", "tiny")["revision"] == commit
    assert all(commit in request.path for request in hub.requests[1:])
    assert hub.weight_bytes_sent() < len(large[0][WEIGHTS]) + 10_000
    assert len({request.port for request in hub.requests}) < len(hub.requests) / 2

    for name, data in large[0].items():
        (tmp_path / name).write_bytes(data)
    cli("pull", tmp_path, "--quant", "f16", "--name", "local")
    weights = slice(4096, -4096)  # The header and the last tables name the source.
    ours, theirs = packed_bytes(cli)[weights], packed_bytes(cli, "local")[weights]
    same = ours[: len(theirs)] == theirs[: len(ours)]
    assert same


def test_later_parts_arrive_while_the_first_is_held_up(cli, hub, large):
    hub.publish(large[0])
    overtaken = []

    def hold():
        while hub.weight_bytes_sent() < 10e6:
            time.sleep(0.01)
        overtaken.append(sum(request.method == "HEAD" and WEIGHTS in request.path for request in hub.requests))

    break_once(hub, 1_000_000, then=hold)
    cli(*PULL)
    assert overtaken == [2]  # The hub's and the storage host's. A client that had timed out would have asked again.


def test_shard_names_and_revisions_stay_text_in_addresses(cli, hub):
    hub.publish(make_checkpoint())
    commit = hub.publish(make_checkpoint(shards=["a b?c#d.safetensors", "%2e%2e.safetensors"]), ref="refs/pr/1#é")
    cli("pull", f"{REPO}@refs/pr/1#é")
    assert names(cli) == [f"{REPO}@refs/pr/1#é"]
    assert cli.json("show", f"{REPO}@refs/pr/1#é")["revision"] == commit


def test_a_shard_outside_the_repo_is_never_requested(cli, hub):
    hub.publish(make_checkpoint(shards=["a.safetensors", "../../other/b.safetensors"]))
    assert "../../other/b.safetensors" in cli.error(*PULL)
    assert not any("other" in request.path for request in hub.requests)
    assert store_files(cli) == []


def test_a_commit_made_midway_is_not_mixed_in(cli, hub, large):
    first = hub.publish(large[0])
    break_once(hub, 10_000_000, then=lambda: hub.publish(large[1]))
    cli(*PULL)
    hub.refs["main"] = first
    assert_same_as_a_clean_pull(cli, hub)


def test_pulling_again_fetches_only_what_is_new_or_damaged(cli, hub):
    hub.publish(make_checkpoint())
    cli(*PULL)
    original, size = packed_bytes(cli), hub.weight_bytes_sent()
    hub.requests.clear()
    cli(*PULL)
    assert hub.weight_bytes_sent() < size / 10

    Path(cli.json("show", "tiny")["path"]).write_bytes(original[:4100] + b"\xff\xff" + original[4102:])
    assert "embedding" in cli.error("verify", "tiny")
    cli(*PULL)
    assert packed_bytes(cli) == original

    commit = hub.publish(make_checkpoint(seed=1))
    cli(*PULL)
    assert cli.json("show", "tiny")["revision"] == commit


def test_a_model_is_pulled_on_first_use_and_then_needs_no_network(cli, hub):
    hub.publish(make_checkpoint())
    run = ["run", REPO, "ab", "--raw", "--max-tokens", "1"]
    cli(*run)
    assert names(cli) == [REPO]
    hub.requests.clear()
    cli(*run)
    assert hub.requests == []


def test_the_token_goes_to_the_hub_alone(cli, hub, tmp_path):
    hub.publish(make_checkpoint())
    hub.token = "secret"
    assert "is gated (HTTP 401)" in cli.error(*PULL)
    assert "is gated (HTTP 403)" in cli.error(*PULL, env={"HF_TOKEN": "wrong"})
    assert "does not hold a token" in cli.error(*PULL, env={"HF_TOKEN": "secret\r\nX-Extra: 1"})
    cli(*PULL, env={"HF_TOKEN": "secret"})
    cli("rm", "tiny")

    (tmp_path / "hf").mkdir()
    (tmp_path / "hf" / "token").write_text("secret\n")
    cli(*PULL)
    assert {request.authorization for request in hub.requests if request.server == "storage"} == {None}


@pytest.mark.parametrize("source", ["owner/absent", f"{REPO}@absent"])
def test_a_missing_repo_or_revision_is_named_without_retries(cli, hub, source):
    hub.publish(make_checkpoint())
    message = cli.error("pull", source)
    assert "absent" in message
    assert "not found" in message
    assert len({request.path for request in hub.requests}) == len(hub.requests) <= 2
    assert store_files(cli) == []


def test_passing_server_errors_are_retried(cli, hub):
    hub.publish(make_checkpoint())
    hub.statuses = [503, 429]
    cli(*PULL)


def test_an_unusable_endpoint_is_named(cli, hub):
    assert "HF_ENDPOINT" in cli.error(*PULL, env={"HF_ENDPOINT": "file:///absent"})
    hub.statuses = [500] * 100
    assert "HTTP 500" in cli.error(*PULL)
    assert len(hub.requests) <= 5
    assert "COPPICE_RETRY_SECONDS" in cli.error(*PULL, env={"COPPICE_RETRY_SECONDS": "soon"})


def ranges_asked_of_the_hub(hub):
    return [request.range for request in hub.requests if request.server == "hub" and request.range]


def refused_ranges(hub):
    return [request.range for request in hub.requests if request.status == 403 and request.range]


def test_one_storage_address_serves_every_range(cli, hub, large):
    hub.publish(large[0])
    cli(*PULL)
    assert ranges_asked_of_the_hub(hub) == refused_ranges(hub) == []


def test_a_host_that_signs_each_request_is_reached_by_way_of_the_hub(cli, hub, large):
    hub.publish(large[0])
    hub.signs_each_request = True
    cli(*PULL, env={"COPPICE_RETRY_SECONDS": "0"})
    assert len(refused_ranges(hub)) == 2  # The first address, and one more in case that had expired.
    hub.signs_each_request = False
    assert_same_as_a_clean_pull(cli, hub)


def test_an_outage_is_waited_out_and_named(cli, hub, large):
    hub.publish(large[0])
    break_once(hub, 10_000_000, then=lambda: setattr(hub, "down_until", time.monotonic() + 4))
    assert "waiting for the network" in cli(*PULL).stderr
    assert_same_as_a_clean_pull(cli, hub)


@pytest.mark.parametrize("headers", [{"RateLimit": '"resolvers";r=0;t=1'}, {"Retry-After": 1}])
def test_a_rate_limit_is_waited_out_and_named(cli, hub, headers):
    hub.publish(make_checkpoint())
    hub.statuses = [(429, headers)]
    assert "Pulling tiny, waiting 1 s for the hub's rate limit" in cli(*PULL).stderr


def test_a_rate_limit_is_not_asked_again_and_its_wait_can_be_interrupted(cli, hub):
    hub.statuses = [(429, {"Retry-After": 86400})]
    assert "asks for a wait of 86400 s" in cli.error(*PULL)
    hub.statuses = [(429, {"RateLimit": '"resolvers";r=0;t=300'})]
    with subprocess.Popen(cli.command(*PULL), env=cli.env, stderr=subprocess.PIPE, text=True) as process:
        assert "waiting 300 s" in process.stderr.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert len(hub.requests) == 2


def test_a_cut_file_on_the_hub_is_named(cli, hub):
    files = make_checkpoint()
    hub.publish({**files, WEIGHTS: files[WEIGHTS][:-1]})
    assert f"{REPO}/{WEIGHTS} is cut short" in cli.error(*PULL)


@pytest.mark.parametrize("retry", ["honours Range", "ignores Range", "needs a new address"])
def test_a_drop_at_40_percent_is_retried(cli, hub, large, retry):
    def then():
        hub.honour_ranges = retry != "ignores Range"
        hub.signature += retry == "needs a new address"

    hub.publish(large[0])
    size = len(large[0][WEIGHTS])
    break_once(hub, size * 2 // 5, then)
    cli(*PULL)
    if hub.honour_ranges:
        assert hub.weight_bytes_sent() < size + 10_000
    assert_same_as_a_clean_pull(cli, hub)


def test_a_host_that_never_honours_ranges_is_read_as_one_stream(cli, hub, large):
    hub.publish(large[0])
    hub.honour_ranges = False
    cli(*PULL)
    # The header's size, the header, and the whole file.
    assert sum(request.method == "GET" and request.server == "storage" for request in hub.requests) == 3
    hub.honour_ranges = True
    assert_same_as_a_clean_pull(cli, hub)


@pytest.mark.parametrize(("publish_hashes", "resized"), [(True, False), (False, False), (True, True)])
def test_a_file_that_changes_after_a_drop_is_fetched_anew(cli, hub, large, publish_hashes, resized):
    hub.publish_hashes = publish_hashes
    commit = hub.publish(large[0])
    changed = make_checkpoint() if resized else large[1]
    break_once(hub, len(large[0][WEIGHTS]) * 2 // 5, then=lambda: hub.publish(changed, commit=commit))
    cli(*PULL)
    assert_same_as_a_clean_pull(cli, hub)


def test_a_lasting_drop_keeps_the_old_model_and_can_be_resumed(cli, hub, large):
    hub.publish(make_checkpoint())
    cli(*PULL)
    old = packed_bytes(cli)
    hub.publish(large[0])
    hub.break_at = len(large[0][WEIGHTS]) * 2 // 5
    message = cli.error(*PULL, env={"COPPICE_RETRY_SECONDS": "1"})
    assert f"cannot download {REPO}/{WEIGHTS}" in message
    assert "resume" in message
    assert packed_bytes(cli) == old

    hub.break_at = None
    hub.requests.clear()
    cli(*PULL)
    assert hub.weight_bytes_sent() < 0.7 * len(large[0][WEIGHTS])
    assert_same_as_a_clean_pull(cli, hub)


@pytest.mark.parametrize("offset", [2000, -4], ids=["in an unused tensor", "in the last weight"])
def test_a_wrong_bit_fails_the_published_hash(cli, hub, offset):
    files = make_checkpoint()
    hub.publish(files)
    hub.corrupt_at = offset % len(files[WEIGHTS])
    assert f"{WEIGHTS} does not match its published SHA-256" in cli.error(*PULL)
    assert store_files(cli) == []


def test_the_header_that_was_parsed_is_the_one_that_is_hashed(cli, hub):
    files = make_checkpoint()
    tensors = safetensors.numpy.load(files[WEIGHTS])
    files[WEIGHTS] = safetensors.numpy.save(tensors, {"note": "harmless"})
    hub.publish(files)
    hub.corrupt_at, hub.corrupt_once = files[WEIGHTS].index(b"harmless"), True
    assert "does not match its published SHA-256" in cli.error(*PULL)


def test_a_wrong_bit_from_before_a_resume_is_caught_and_mended(cli, hub, large):
    hub.publish(large[0])
    hub.corrupt_at, hub.break_at = 1_000_000, 10_000_000
    hub.on_break = lambda: hub.statuses.append(400)
    cli.error(*PULL)
    assert names(cli, "unfinished") == ["tiny"]
    hub.corrupt_at = hub.break_at = None
    cli(*PULL)
    assert_same_as_a_clean_pull(cli, hub)


@pytest.mark.parametrize("host", ["honours Range", "ignores Range", "has a new commit", "has a changed file"])
def test_a_killed_pull_resumes(cli, hub, large, stalled_pull, host):
    stalled_pull.kill()
    stalled_pull.wait()
    assert names(cli) == []
    assert "not finished" in cli.error("show", "tiny")
    assert "not found" in cli.error("run", "tiny", "ab", "--raw")

    hub.requests.clear()
    hub.honour_ranges = host != "ignores Range"
    if host.startswith("has"):
        hub.publish(large[1], commit=hub.refs["main"] if host == "has a changed file" else None)
    cli(*PULL)
    if host == "honours Range":
        assert hub.weight_bytes_sent() < 0.8 * len(large[0][WEIGHTS])
    assert_same_as_a_clean_pull(cli, hub)


def test_a_second_pull_is_refused_and_ctrl_c_leaves_what_rm_removes(cli, stalled_pull):
    assert "tiny is already being pulled" in cli.error(*PULL)
    assert "tiny is already being pulled" in cli.error("rm", "tiny")
    stalled_pull.send_signal(signal.SIGINT)
    assert stalled_pull.wait() == 130
    assert names(cli, "unfinished") == ["tiny"]
    cli("rm", "tiny")
    assert store_files(cli) == []


def test_a_disk_that_fills_midway_is_an_error_and_can_be_resumed(cli, hub, large):
    hub.publish(large[0])

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, 6_000_000))

    result = subprocess.run(
        cli.command(*PULL), env=cli.env, preexec_fn=limit_files, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert (names(cli), names(cli, "unfinished")) == ([], ["tiny"])
    hub.requests.clear()
    cli(*PULL)
    assert hub.weight_bytes_sent() < 0.7 * len(large[0][WEIGHTS])
    assert_same_as_a_clean_pull(cli, hub)


def test_a_model_larger_than_the_disk_is_refused_up_front(cli, tmp_path):
    config = json.loads(make_checkpoint()["config.json"])
    config |= {"hidden_size": 32768, "num_attention_heads": 256, "intermediate_size": 131072, "vocab_size": 256}
    layer_bytes = 2 * 16 * 32768**2
    config["num_hidden_layers"] = shutil.disk_usage(cli.home).free // layer_bytes + 2
    (tmp_path / "config.json").write_text(json.dumps(config))
    message = cli.error("pull", tmp_path, "--random-weights", "--quant", "f16")
    if config["num_hidden_layers"] * layer_bytes > 2**42:
        assert "too large" in message  # The disk is larger than any packed file.
    else:
        assert "MB more is needed" in message
        assert "MB is free" in message
    assert store_files(cli) == []


def test_the_store_falls_back_to_the_xdg_data_folder(cli, hub, tmp_path):
    hub.publish(make_checkpoint())
    cli(*PULL, env={"COPPICE_HOME": "", "XDG_DATA_HOME": str(tmp_path / "data")})
    assert (tmp_path / "data/coppice/models/tiny.coppice").exists()
    cli(*PULL, env={"COPPICE_HOME": "", "XDG_DATA_HOME": "", "HOME": str(tmp_path)})
    assert (tmp_path / ".local/share/coppice/models/tiny.coppice").exists()


def test_a_real_pull(cli, tmp_path):
    cli("pull", SMOLLM2, env={"HF_HUB_CACHE": str(tmp_path)})
    cli("verify", SMOLLM2)
    shown = cli.json("show", SMOLLM2)
    assert (shown["quant"], shown["layers"], shown["stop_ids"], shown["chat_template"]) == ("q4", 30, [2], True)
    assert len(shown["revision"]) == 40
    cli("rm", SMOLLM2)
    assert store_files(cli) == []
