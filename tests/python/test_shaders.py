"""The shaders are valid, and the portable ones keep to what a Mac's driver can translate."""

import re
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "src/backend/vulkan/shaders"
SHADERS = sorted(path.stem for path in FOLDER.glob("*.comp"))
PORTABLE = [name for name in SHADERS if not name.endswith(("dot_product", "matrix_product"))]
FLOOR = {
    "Shader",
    "PhysicalStorageBufferAddresses",
    "SignedZeroInfNanPreserve",
    "GroupNonUniform",
    "GroupNonUniformShuffle",
}
# The constants, by id, with which each has most in shared memory.
LARGEST = {
    "attend": "0:512 2:8 3:8 4:8",
    "attend_prompt": "0:512 2:16 3:8 4:2",
    "delta": "0:8",
    "product": "3:1 5:8",
    "store": "0:512",
    "wide_product": "3:1",
}
SIZES = {"float": 4, "int": 4, "uint": 4, "float2": 8, "uint2": 8, "float4": 16, "uint4": 16}


def output_of(*command, stdin=None):
    return subprocess.run(list(map(str, command)), input=stdin, capture_output=True, check=True).stdout


def compiled(name, folder):
    output_of("glslangValidator", "--target-env", "vulkan1.2", "-o", folder / "shader.spv", FOLDER / f"{name}.comp")
    return folder / "shader.spv"


@pytest.mark.parametrize("name", SHADERS)
def test_it_is_valid(name, tmp_path):
    assert output_of("spirv-val", "--target-env", "vulkan1.2", compiled(name, tmp_path)) == b""


@pytest.mark.parametrize("name", PORTABLE)
def test_it_translates_to_metal_within_apples_limits(name, tmp_path):
    spirv = compiled(name, tmp_path)
    listing = output_of("spirv-dis", spirv).decode()
    assert set(re.findall(r"OpCapability (\w+)", listing)) <= FLOOR
    assert "SignedZeroInfNanPreserve 32" in listing  # It turns Metal's fast math off.
    assert int(re.search(r"LocalSize (\d+) 1 1", listing)[1]) <= 256
    assert b"kernel void main0" in output_of("spirv-cross", "--msl", "--msl-version", 30000, spirv)

    settings = ["--set-spec-const-default-value", LARGEST[name]] if name in LARGEST else []
    output_of("spirv-opt", *settings, "--freeze-spec-const", "--fold-spec-const-op-composite", spirv, "-o", spirv)
    metal = output_of("spirv-cross", "--msl", "--msl-version", 30000, "--msl-force-native-arrays", spirv).decode()
    arrays = re.findall(r"^\s*threadgroup (\w+) \w+((?:\[\w+\])*);", metal, re.MULTILINE)
    assert len(arrays) == len(re.findall(r"OpVariable \S+ Workgroup", listing))
    total = 0
    for kind, dimensions in arrays:
        size = SIZES[kind]
        for length in re.findall(r"\w+", dimensions):
            size *= int(length)
        total += size
    assert total <= 32 << 10
