"""Collects the licences of all that a package holds."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

# Debian's packages of what is compiled into the program.
COMPILED_IN = [
    "libfmt-dev",
    "nlohmann-json3-dev",
    "libcli11-dev",
    "libboost1.*-dev",
    "libvulkan-dev",
    "libtomlplusplus-dev",
]
COMPILED_IN += ["libvulkan-volk-dev", "libjs-katex", "fonts-katex", "node-prismjs", "gcc-[0-9]*-base"]
ALSO_ON_WINDOWS = ["libutf8proc-dev", "libxxhash-dev", "libcmark-gfm-dev", "mingw-w64-common"]
FORMULAS = ["boost", "cli11", "cmark-gfm", "fmt", "nlohmann-json", "openssl@3", "pcre2", "utf8proc", "xxhash"]
FORMULAS += ["jpeg-turbo", "libpng", "webp", "molten-vk", "tomlplusplus", "vulkan-headers", "vulkan-volk"]


def copy_into(folder: Path, files: Iterable[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    if not any(folder.iterdir()):
        raise SystemExit(f"found no licence for {folder.name}")


def from_debian(patterns: list[str], out: Path) -> None:
    for pattern in patterns:
        files = sorted(Path("/usr/share/doc").glob(f"{pattern}/copyright"))[-1:]
        names = {name for file in files for name in re.findall(r"common-licenses/([\w.-]*\w)", file.read_text())}
        common = [path for path in Path("/usr/share/common-licenses").iterdir() if path.name in names]
        copy_into(out / (files[0].parent.name if files else pattern), files + common)


def from_conda(prefix: Path, libraries: Iterable[str], out: Path) -> None:
    packages = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    for library in libraries:
        owner = next(package for package in packages if any(Path(file).name == library for file in package["files"]))
        files = Path(owner["extracted_package_dir"], "info/licenses").rglob("*")
        copy_into(out / f"{owner['name']}-{owner['version']}", filter(Path.is_file, files))


def from_homebrew(out: Path) -> None:
    prefix = Path(subprocess.check_output(["brew", "--prefix"], text=True).strip())
    folders = [prefix / "opt" / name for name in FORMULAS]
    for folder in folders:
        files = [file for file in folder.iterdir() if re.match("LICEN|COPYING", file.name) and file.is_file()]
        if not files:  # Homebrew then keeps only the licence's name, in the formula.
            files = list(folder.glob(".brew/*.rb"))
        copy_into(out / folder.name, files)
    unpacked = Path.home() / ".cache/coppice-build"
    copy_into(out / "prism", unpacked.glob("prism/LICENSE"))
    copy_into(out / "katex", unpacked.glob("katex/README.md"))
