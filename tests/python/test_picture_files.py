"""Decoding and resizing, beside Pillow."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from tiny_towers import file_of, picture

BASE = picture(53, 38)


@pytest.fixture
def decode(bin_dir, tmp_path):
    def run(file, *resizing):
        (tmp_path / "picture").write_bytes(file)
        command = [bin_dir / "probe_pixels", tmp_path / "picture", *map(str, resizing)]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode in (0, 1), result.stderr
        return (
            np.asarray(Image.open(io.BytesIO(result.stdout)), int) if result.returncode == 0 else result.stderr.decode()
        )

    return run


def as_seen(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")), int)[
        ..., :3
    ]


def translucent(mode):
    image = BASE.convert(mode)
    image.putalpha(picture(*BASE.size, seed=1).convert("L"))
    return image


KINDS = {
    **{f"PNG {mode}": file_of(BASE.convert(mode)) for mode in ("RGB", "L", "P", "1")},
    **{f"PNG {mode}A": file_of(translucent(mode)) for mode in ("RGB", "L")},
    "PNG with a clear colour": file_of(BASE.convert("P"), transparency=BASE.convert("P").getpixel((0, 0))),
    "PNG of 16 bits": file_of(Image.fromarray(np.asarray(BASE.convert("L")).astype(np.uint16) * 257)),
    **{f"JPEG {mode}": file_of(BASE.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")},
    "progressive JPEG": file_of(BASE, "JPEG", progressive=True),
    "JPEG with a trailer": file_of(BASE, "JPEG") + b"a motion photo's video",
    "lossy WebP": file_of(BASE, "WEBP"),
    "lossless WebP": file_of(translucent("RGB"), "WEBP", lossless=True),
    "animated WebP": file_of(BASE, "WEBP", save_all=True, append_images=[picture(*BASE.size, seed=2)]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_looks_as_it_does_on_white(decode, kind):
    assert np.abs(decode(KINDS[kind]) - as_seen(KINDS[kind])).max() <= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_picture_is_turned_upright(decode, kind):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        file = file_of(BASE, kind, exif=exif)
        assert np.abs(decode(file) - as_seen(file)).max() <= 1, orientation
    assert decode(file_of(BASE, kind, exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")).shape == (38, 53, 3)


def test_resizing_gives_pillows_bytes(decode):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (67, 131, 3), np.uint8))
    for number, resampling in enumerate([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS]):
        for size in [(48, 48), (300, 67), (131, 5), (1, 1), (200, 333)]:
            assert (decode(file_of(noise), *size, number) == np.asarray(noise.resize(size, resampling))).all()


def test_a_cut_unknown_or_huge_file_is_refused(decode):
    for kind in ("PNG RGB", "JPEG RGB", "lossy WebP"):
        for size in (13, 40, len(KINDS[kind]) // 2, len(KINDS[kind]) - 9):
            assert "cut short" in decode(KINDS[kind][:size]), (kind, size)
    others = {"a GIF": file_of(BASE, "GIF"), "a BMP": file_of(BASE, "BMP"), "empty": b"", "HEIC": b"\0\0\0\x18ftypheic"}
    for name, file in others.items():
        assert f"is {name}" in decode(file)
    png = KINDS["PNG RGB"]
    head = b"IHDR" + struct.pack(">II", 9000, 9000) + png[24:29]
    assert "9000 by 9000 pixels" in decode(png[:12] + head + struct.pack(">I", zlib.crc32(head)) + png[33:])
    assert "damaged" in decode(png[:100] + bytes(20) + png[120:])
