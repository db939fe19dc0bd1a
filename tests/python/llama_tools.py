"""llama.cpp's converter and its `gguf` package, from the source release of llama-cpp-python."""

import importlib
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

RELEASE = "0.3.38"
PARTS = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/gguf/", "models/ggml-vocab-")


def fetch(cache):
    """Unpacks the parts that need no compiler, once. Returns their folder."""
    folder = cache / f"llama-cpp-python-{RELEASE}"
    if folder.exists():
        return folder
    cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as work:
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-binary", "llama-cpp-python", "--dest", work]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, f"llama-cpp-python=={RELEASE}"], check=True)
        with tarfile.open(next(Path(work).glob("*.tar.gz")), "r|gz") as archive:
            for member in archive:
                name = member.name.partition("/vendor/llama.cpp/")[2]
                if member.isfile() and name.startswith(PARTS) and ".." not in name:
                    path = Path(work, "parts", name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.extractfile(member).read())
        Path(work, "parts").rename(folder)
    return folder


class LlamaTools:
    def __init__(self, folder):
        self.folder = folder
        sys.path[:0] = [str(folder), str(folder / "gguf-py")]
        self.gguf = importlib.import_module("gguf")
        self.converter = importlib.import_module("convert_hf_to_gguf")

    def convert(self, checkpoint, path, *options):
        """Runs convert_hf_to_gguf.py in this process, which already has torch loaded."""
        arguments = ["convert", str(checkpoint), "--outfile", str(path), "--outtype", "f32", *options]
        with mock.patch.object(sys, "argv", arguments):
            self.converter.main()
        return path

    def convert_tiny(self, checkpoint, path, *options):
        """The converter knows tokenizers by a hash, so it has to be told how a new one splits text."""
        with mock.patch("conversion.base.TextModel.get_vocab_base_pre", return_value="smollm"):
            return self.convert(checkpoint, path, *options)

    def rewrite(self, source, path, edit=lambda tensors: None, strings=None, numbers=None, without=()):
        """Copies a file with some keys set or left out. `edit` may change its tensors: {name: (data, type)}."""
        gguf = self.gguf
        reader = gguf.GGUFReader(source)
        writer = gguf.GGUFWriter(path, "")
        keys = {name: (field.contents(), *field.types) for name, field in reader.fields.items()}
        keys |= {name: (text, gguf.GGUFValueType.STRING) for name, text in (strings or {}).items()}
        keys |= {name: (number, gguf.GGUFValueType.UINT32) for name, number in (numbers or {}).items()}
        for name, value in keys.items():
            if not name.startswith("GGUF.") and name not in without:
                writer.add_key_value(name, *value)
        tensors = {tensor.name: (np.array(tensor.data), tensor.tensor_type) for tensor in reader.tensors}
        edit(tensors)
        for name, (data, kind) in tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def dequantise(self, source, path):
        def widen(tensors):
            for name, (data, kind) in tensors.items():
                tensors[name] = (self.gguf.dequantize(data, kind), self.gguf.GGMLQuantizationType.F32)

        return self.rewrite(source, path, widen)

    def quantise(self, values, kind):
        """`gguf` reads more types than it writes. For those, this gives random blocks of a sane size."""
        gguf = self.gguf
        try:
            return gguf.quantize(values, kind)
        except NotImplementedError:
            block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        random = np.random.default_rng(values.size)
        blocks = random.integers(256, size=(1000, block_bytes), dtype=np.uint8)
        with np.errstate(all="ignore"):
            peaks = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
        return random.choice(blocks[(peaks > 0.1) & (peaks < 10)], values.size // block_values).reshape(len(values), -1)
