"""Names as people give them, at the command line and in requests."""

from serving import Server
from test_pull import REPO, make_checkpoint, names


def test_an_address_and_its_repo_are_one_model(cli, hub):
    hub.publish(make_checkpoint())
    cli("pull", f"https://huggingface.co/{REPO}/tree/main")
    assert names(cli) == [REPO]
    hub.requests.clear()
    for name in [f"hf.co/{REPO}", f"{hub.url}/{REPO}", REPO.upper(), f"{REPO}:latest"]:
        assert cli.json("show", name)["model"] == REPO
        assert cli.json("run", name, "ab", "--raw", "--max-tokens", 1)["model"] == REPO
    cli("rm", f"hf.co/{REPO}")
    assert (names(cli), hub.requests) == ([], [])


def test_a_near_miss_gets_a_suggestion(cli, hub):
    hub.publish(make_checkpoint())
    cli("pull", REPO)
    assert "did you mean qwen3.5:9b?" in cli.error("run", "Qwen3.5-9B", "Hello")
    for command in ["pull", "show", "rm"]:
        assert f"did you mean {REPO}?" in cli.error(command, "owner/tinny")
    assert names(cli) == [REPO]


def test_the_server_takes_the_same_names_but_no_path_and_downloads_nothing(cli, hub, tmp_path):
    files = make_checkpoint()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    cli("pull", tmp_path, "--name", "local")
    hub.repo = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    hub.publish(files)
    cli("pull", "smollm2:q8")
    hub.requests.clear()

    def ask(model, **options):
        return server.json("/v1/completions", {"model": model, "prompt": "ab", "max_tokens": 1}, **options)

    with Server(cli) as server:
        for name in ["smollm2", "SmolLM2:1.7B", hub.repo, f"{hub.repo}:q8", f"https://huggingface.co/{hub.repo}"]:
            assert ask(name)["model"] == "smollm2:1.7b:q8"
        for name in [str(tmp_path), "smollm2:135m", "smollm2:f16", "hf.co/owner/other"]:
            assert "not installed" in ask(name, status=404)["error"]["message"]
        assert "did you mean local?" in ask("locla", status=404)["error"]["message"]
    assert hub.requests == []
