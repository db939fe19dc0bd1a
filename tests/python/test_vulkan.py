"""The command line on Vulkan. In CI the device is lavapipe, which is software."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import VULKAN_DRIVERS
from serving import Server

ASK = ("Trees", "--raw", "--seed", 3, "--temperature", 0.8, "--max-tokens", 4, "--ctx", 256, "--device", "vulkan")


@pytest.fixture(scope="module")
def gpu(make_cli, bin_dir, smollm2_folder):
    cli = make_cli()
    del cli.env["VK_ICD_FILENAMES"]
    if VULKAN_DRIVERS:
        cli.env["VK_ICD_FILENAMES"] = VULKAN_DRIVERS
    cli.env["XDG_CACHE_HOME"] = str(bin_dir.parent / "cache" / "8")  # With what ctest has compiled.
    cli("pull", smollm2_folder, "--name", "small")
    return cli


def test_without_a_driver_it_says_so_and_auto_goes_on(small):
    assert "cannot use Vulkan: no driver" in small.error("run", "small", *ASK)
    assert [device["id"] for device in small.json("devices")] == ["cpu"]
    report = small.json("doctor")
    assert any("cannot use Vulkan" in problem for problem in report["problems"])
    assert report["devices"][0]["passed"] and report["devices"][0]["token_ms"] > 0


def test_the_doctor_checks_it(gpu):
    report = gpu("doctor").stdout
    assert "\nvulkan:0: " in report and "FAILED" not in report
    assert report.count("DeltaNet and convolution") == len(gpu.json("devices"))
    assert os.environ["HOME"] not in report


def test_a_misspelt_switch_is_refused(gpu):
    assert 'COPPICE_VULKAN must be "portable"' in gpu.error("run", "none", *ASK, env={"COPPICE_VULKAN": "fast"})


def test_real_smollm2_gives_the_same_tokens_with_drafts(gpu):
    plain = gpu("run", "small", *ASK, "--draft", "off", "--json")
    assert " on vulkan (" in plain.stderr
    drafted = gpu.json("run", "small", *ASK, "--draft", "small", "--tree-size", 4)
    assert drafted["tokens"] == json.loads(plain.stdout)["tokens"]
    assert drafted["target_passes"] < 4
    if all(device["id"] == "cpu" or "llvmpipe" in device["name"] for device in gpu.json("devices")):
        assert " on cpu (" in gpu("run", "small", *ASK[:-2]).stderr


def test_a_lost_device_fails_its_request_and_the_server_loads_the_model_again(gpu, tmp_path, monkeypatch):
    real = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True).strip()
    source = Path(__file__).with_name("losing_loader.c")
    loader = ["-shared", "-fPIC", f'-DREAL_LOADER="{real}"', "-o", tmp_path / "libvulkan.so.1"]
    subprocess.run(["cc", source, *loader], check=True)
    lost = tmp_path / "lost"
    monkeypatch.setitem(gpu.env, "LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setitem(gpu.env, "LOSE_DEVICE_IF", str(lost))
    question = {"prompt": "Trees", "max_tokens": 2, "temperature": 0}
    with Server(gpu, "small", "--device", "vulkan", "--draft", "off", "--ctx", 256) as server:
        before = server.json("/v1/completions", question)["choices"]
        lost.touch()
        failed = server.request("/v1/completions", question)
        assert failed.status == 500 and "the GPU was lost" in failed.text
        lost.unlink()
        assert server.json("/v1/completions", question)["choices"] == before
