"""Makes a system's wheel and archive from its build. scripts/package runs it."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import licences

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUT = ROOT / "build/packages"
VERSION = re.findall(r"project\(coppice VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
# Calibration opens these by name, so no tool finds that they are needed.
LINUX_BLAS = ("libopenblas.so.0", "libgfortran.so.5", "libquadmath.so.0")
WINDOWS_BLAS = "openblas.dll"


def run(*command: object, **variables: str) -> str:
    return subprocess.check_output([str(word) for word in command], text=True, env=os.environ | variables)


def install(build: Path, folder: Path, *options: str) -> None:
    run("cmake", "--install", build, "--prefix", folder, "--strip", *options)


def start_wheel(build: Path, program: Path, work: Path) -> Path:
    """A folder with a wheel's files, in which the command lies beside the library."""
    tree = work / "wheel"
    install(build, tree, "--component", "python")
    shutil.copy(program, tree / "coppice")
    shutil.copy(HERE / "_command.py", tree / "coppice")
    return tree


def pack_wheel(tree: Path, tag: str, licence_folder: Path | None, out: Path) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    info = tree / f"coppice-{VERSION}.dist-info"
    (info / "licenses").mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "LICENSE", info / "licenses")
    if licence_folder:
        shutil.copytree(licence_folder, info / "licenses", dirs_exist_ok=True)
    fields = {"Metadata-Version": "2.1", "Name": "coppice", "Version": VERSION, "Summary": project["description"]}
    fields |= {"License": project["license"], "Requires-Python": project["requires-python"]}
    fields |= {"Description-Content-Type": "text/markdown"}
    head = "".join(f"{name}: {value}\n" for name, value in fields.items())
    (info / "METADATA").write_text(f"{head}\n{(ROOT / project['readme']).read_text()}")
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: coppice\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n"
    )
    (info / "entry_points.txt").write_text("[console_scripts]\ncoppice = coppice._command:main\n")
    run("wheel", "pack", tree, "--dest-dir", out)
    return out / f"coppice-{VERSION}-py3-none-{tag}.whl"


def unpack_wheel(folder: Path) -> Path:
    run("wheel", "unpack", next(folder.glob("*.whl")), "--dest", folder)
    return folder / f"coppice-{VERSION}"


def archive(folder: Path, kind: str) -> Path:
    return Path(shutil.make_archive(str(OUT / folder.name), kind, folder.parent, folder.name))


def for_linux(work: Path) -> list[Path]:
    """auditwheel gives the libraries names of their own, so that they never meet a program's other copies."""
    build, prefix, tag = ROOT / "build/linux/out", ROOT / "build/linux/prefix", "manylinux_2_28_x86_64"
    top = work / f"coppice-{VERSION}-linux-x86_64"
    install(build, top)
    tree = start_wheel(build, top / "bin/coppice", work)
    library = top / f"lib/libcoppice.so.{VERSION}"
    shutil.copy(library, tree / "coppice/libcoppice.so")
    bare = pack_wheel(tree, "linux_x86_64", None, work)
    run(
        "auditwheel",
        "repair",
        "--plat",
        tag,
        "--only-plat",
        "-w",
        work / "whole",
        bare,
        LD_LIBRARY_PATH=f"{prefix}/lib",
    )
    tree = unpack_wheel(work / "whole")

    held = [re.sub(r"-[0-9a-f]{8}(?=\.so)", "", path.name) for path in (tree / "coppice.libs").iterdir()]
    for name in LINUX_BLAS:
        shutil.copy(prefix / "lib" / name, tree / "coppice.libs")
    licences.from_conda(prefix, [*held, LINUX_BLAS[0]], top / "share/licenses")  # The others come under GCC's.
    licences.from_debian(licences.COMPILED_IN, top / "share/licenses")
    shutil.copytree(tree / "coppice.libs", top / "coppice.libs")
    shutil.copy(tree / "coppice/coppice", top / "bin")
    shutil.copy(tree / "coppice/libcoppice.so", library)
    return [pack_wheel(tree, tag, top / "share/licenses", OUT), archive(top, "gztar")]


def needed_dlls(program: Path, folder: Path) -> set[Path]:
    """Those in the folder. The rest are part of Windows."""
    held = {path.name.lower(): path for path in folder.glob("*.dll")}
    names = re.findall(r"DLL Name: (\S+)", run("x86_64-w64-mingw32-objdump", "-p", program))
    direct = {held[name.lower()] for name in names if name.lower() in held and not name.startswith("api-ms-")}
    return direct.union(*(needed_dlls(path, folder) for path in direct))


def for_windows(work: Path) -> list[Path]:
    build, prefix = ROOT / "build/windows/out", ROOT / "build/windows/prefix"
    top = work / f"coppice-{VERSION}-windows-x86_64"
    install(build, top)
    blas = prefix / "Library/bin" / WINDOWS_BLAS
    dlls = {blas} | needed_dlls(blas, blas.parent) | needed_dlls(top / "bin/coppice.exe", blas.parent)
    tree = start_wheel(build, top / "bin/coppice.exe", work)
    for path in dlls:
        shutil.copy(path, top / "bin")
    for path in (top / "bin").glob("*.dll"):
        shutil.copy(path, tree / "coppice")
    (top / "Coppice chat.cmd").write_bytes(b'@"%~dp0bin\\coppice.exe" app %* || pause\r\n')
    licences.from_conda(prefix, [path.name for path in dlls], top / "share/licenses")
    licences.from_debian(licences.COMPILED_IN + licences.ALSO_ON_WINDOWS, top / "share/licenses")
    return [pack_wheel(tree, "win_amd64", top / "share/licenses", OUT), archive(top, "zip")]


def for_macos(work: Path) -> list[Path]:
    """Homebrew's libraries are built for this release of macOS, so the packages need it too."""
    release = platform.mac_ver()[0].split(".")[0]
    tag = f"macosx_{release}_0_arm64"
    tree = start_wheel(ROOT / "build", ROOT / "build/bin/coppice", work)
    shutil.copy(Path(run("brew", "--prefix", "molten-vk").strip(), "lib/libMoltenVK.dylib"), tree / "coppice")
    licences.from_homebrew(work / "licenses")
    bare = pack_wheel(tree, tag, work / "licenses", work)
    run("delocate-wheel", "-w", work / "whole", bare)
    wheel = Path(shutil.copy(next((work / "whole").glob("*.whl")), OUT))

    top = work / f"coppice-{VERSION}-macos-arm64"
    contents = top / "Coppice.app/Contents"
    shutil.copytree(HERE / "Coppice.app", contents.parent)
    plist = contents / "Info.plist"
    plist.write_text(plist.read_text().replace("@VERSION@", VERSION).replace("@MACOS@", release))
    sdk = shutil.ignore_patterns("*.py", "py.typed", "libcoppice.*")
    shutil.copytree(unpack_wheel(work / "whole") / "coppice", contents / "Resources", ignore=sdk, dirs_exist_ok=True)
    shutil.copytree(work / "licenses", contents / "Resources/licenses")
    shutil.copy(ROOT / "LICENSE", top)
    run("codesign", "--force", "--sign", "-", contents.parent)
    return [wheel, archive(top, "gztar")]


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        make = {"linux": for_linux, "windows": for_windows, "macos": for_macos}[sys.argv[1]]
        print(*make(Path(temporary)), sep="\n")
