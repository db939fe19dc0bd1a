"""The command line on Vulkan. In CI the device is lavapipe, which is software."""

import json
import os

import pytest
from conftest import VULKAN_DRIVERS

ASK = ("Trees", "--raw", "--seed", 3, "--temperature", 0.8, "--max-tokens", 4, "--ctx", 256, "--device", "vulkan")


@pytest.fixture(scope="module")
def gpu(make_cli, bin_dir):
    cli = make_cli()
    del cli.env["VK_ICD_FILENAMES"]
    if VULKAN_DRIVERS:
        cli.env["VK_ICD_FILENAMES"] = VULKAN_DRIVERS
    cli.env["XDG_CACHE_HOME"] = str(bin_dir.parent / "cache" / "8")  # With what ctest has compiled.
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


def test_real_smollm2_gives_the_same_tokens_with_drafts(gpu, smollm2_folder):
    gpu("pull", smollm2_folder, "--name", "small")
    plain = gpu("run", "small", *ASK, "--draft", "off", "--json")
    assert " on vulkan (" in plain.stderr
    drafted = gpu.json("run", "small", *ASK, "--draft", "small", "--tree-size", 4)
    assert drafted["tokens"] == json.loads(plain.stdout)["tokens"]
    assert drafted["target_passes"] < 4
    if all(device["id"] == "cpu" or "llvmpipe" in device["name"] for device in gpu.json("devices")):
        assert " on cpu (" in gpu("run", "small", *ASK[:-2]).stderr
