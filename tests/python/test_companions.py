"""Files that lie beside a model are never taken for it."""

import pytest
from imports import files_of, save_checkpoint
from test_gguf import tools  # noqa: F401

JUNK = b"\0\5\26\7 is no model"
BESIDE_GGUF = [
    "._m-Q4_0.gguf",
    "__MACOSX/._m-Q4_0.gguf",
    "mmproj-Q4_0.gguf",
    "m-mmproj-F16.gguf",
    "mtp-m.gguf",
    "MTP/m-Q4_0-MTP.gguf",
    "m-assistant.Q4_0.gguf",
    "m-assistant-Q4_K_M.gguf",
    "m_draft_Q8_0.gguf",
    "m-DFlash-Q8_0.gguf",
    "imatrix_unsloth.gguf",
]
BESIDE_SAFETENSORS = [
    *BESIDE_GGUF,
    "._model.safetensors",
    "._config.json",
    "consolidated.safetensors",
    "mtp.safetensors",
    "assistant/config.json",
    "assistant/model.safetensors",
]


def spread(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(JUNK)


def pull_both_ways(cli, hub, folder, companions):
    spread(folder, companions)
    hub.publish(files_of(folder))
    for source in (folder, hub.repo):
        cli("pull", source, "--name", "m")
        assert cli.json("show", "m")["family"] == "llama"
    assert not any(request.path.endswith(f"/{name}") for name in companions for request in hub.requests)


def test_beside_safetensors(cli, hub, tmp_path):
    save_checkpoint("llama", tmp_path / "repo")
    pull_both_ways(cli, hub, tmp_path / "repo", BESIDE_SAFETENSORS)


@pytest.mark.parametrize(
    ("name", "companions"),
    [("m-Q4_0.gguf", BESIDE_GGUF), ("Code-Assistant-Q4_0.gguf", BESIDE_GGUF[:6])],
)
def test_beside_gguf(cli, hub, tools, tmp_path, name, companions):  # noqa: F811
    save_checkpoint("llama", tmp_path / "hf")
    (tmp_path / "repo").mkdir()
    tools.convert_tiny(tmp_path / "hf", tmp_path / "repo" / name)
    pull_both_ways(cli, hub, tmp_path / "repo", companions)
    cli("pull", f"{hub.repo}:Q4_0")
    assert "has no Q8_0 model" in cli.error("pull", f"{hub.repo}:Q8_0")
    assert "is not a GGUF file" in cli.error("pull", f"{hub.repo}:mtp-m.gguf")  # Its whole name does reach it.
