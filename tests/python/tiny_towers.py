"""Small random checkpoints that see, and what transformers makes of a conversation with pictures."""

import base64
import copy
import io
import json
import subprocess

import numpy as np
import torch
from imports import SPECIAL, VOCAB, small_tokenizer
from PIL import Image
from tiny_checkpoints import FAMILIES, WRAPPED, randomise
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

GEMMA_MARKS = ["<|image>", "<|image|>", "<image|>"]
QWEN_MARKS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
MARK_IDS = [VOCAB, VOCAB + 1, VOCAB + 2]
TEMPLATE = """{% for m in messages %}<bos>{{ m.role }}:{% if m.content is string %}{{ m.content }}{% else %}
{%- for part in m.content %}{{ 'PLACEHOLDER' if part.type == 'image' else part.text }}{% endfor %}{% endif %}
{%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}{% endfor %}<bos>"""

GEMMA_TOWER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "patch_size": 4,
    "position_embedding_size": 256,
}
QWEN_TOWER = {
    "hidden_size": 48,
    "intermediate_size": 40,
    "depth": 2,
    "num_heads": 2,
    "out_hidden_size": 64,
    "patch_size": 4,
    "num_position_embeddings": 36,
}
# By the text model's family: its further settings, and the tower's.
SEEING = {
    "gemma4_moe": ({"use_bidirectional_attention": "vision"}, {**GEMMA_TOWER, "standardize": True}),
    "gemma4_small": ({"vocab_size_per_layer_input": VOCAB + 3}, {**GEMMA_TOWER, "use_clipped_linears": True}),
    "gemma4_unified": ({}, {"patch_size": 2, "mm_embed_dim": 32, "mm_posemb_size": 80, "output_proj_dims": 32}),
    "qwen3_5": ({}, QWEN_TOWER),
}


def picture(width, height, seed=0):
    """Smooth shapes, with some noise."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(30, 226, (5, 4, 3), np.uint8)).resize((width, height), Image.BICUBIC)
    return Image.fromarray(
        (np.asarray(coarse) + random.integers(-9, 10, (height, width, 3))).clip(0, 255).astype(np.uint8)
    )


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_of(image):
    return base64.b64encode(file_of(image)).decode()


def part_of(item):
    if isinstance(item, str):
        return {"type": "text", "text": item}
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + data_of(item)}}


def asking(*items):
    """A user's message of texts and pictures."""
    return [{"role": "user", "content": [part_of(item) for item in items]}]


class TinySeer:
    def __init__(self, family, folder):
        self.folder, self.is_qwen = folder, family.startswith("qwen")
        model_type, text = copy.deepcopy((FAMILIES | WRAPPED)[family])
        changes, tower = copy.deepcopy(SEEING[family])
        text |= {**changes, "model_type": model_type, "vocab_size": VOCAB + 3, "max_position_embeddings": 2048}
        names = ("vision_start", "image", "vision_end") if self.is_qwen else ("boi", "image", "eoi")
        ids = {f"{name}_token_id": number for name, number in zip(names, MARK_IDS, strict=True)}
        if family == "gemma4_unified":
            ids["audio_config"] = {"audio_embed_dim": 8}  # The converter asks for one.
        config = AutoConfig.for_model(model_type.removesuffix("_text"), text_config=text, vision_config=tower, **ids)
        self.model = AutoModelForImageTextToText.from_config(config).eval()
        randomise(self.model)
        for name, values in self.model.state_dict().items():
            if name.endswith(("_min", "_max")):
                values.fill_((-1 if name.endswith("_min") else 1) * (float("inf") if "k_proj" in name else 1.25))
            if name.endswith(("patch_embed.proj.weight", "v_proj.linear.weight")):
                values *= 0.5 if values.ndim == 2 else 0.2
            values.copy_(values.bfloat16())
        self.model.save_pretrained(folder)

        self.marks = QWEN_MARKS if self.is_qwen else GEMMA_MARKS
        self.tokenizer = small_tokenizer(byte_level=self.is_qwen)
        self.tokenizer.add_special_tokens(self.marks)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        settings = {f"{token.strip('<>')}_token": token for token in SPECIAL} | {"tokenizer_class": "TokenizersBackend"}
        settings["chat_template"] = TEMPLATE.replace(
            "PLACEHOLDER", "".join(self.marks) if self.is_qwen else self.marks[1]
        )
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        if self.is_qwen:
            size = {"shortest_edge": 64 * 12, "longest_edge": 64 * 150}
            self.processor = Qwen2VLImageProcessorPil(
                patch_size=4, size=size, image_mean=[0.5] * 3, image_std=[0.5] * 3
            )
        else:
            # The unified model's own processor needs torchvision. It makes one patch of each three by three.
            patch, merge = (6, 1) if family == "gemma4_unified" else (4, 3)
            self.processor = Gemma4ImageProcessorPil(patch_size=patch, pooling_kernel_size=merge, max_soft_tokens=70)
        self.processor.save_pretrained(folder)

    @torch.no_grad()
    def logits(self, items, reply=()):
        """Those that follow each token of the prompt for `asking(*items)` and of a reply, and the tokens."""
        inputs = dict(self.processor([item for item in items if not isinstance(item, str)], return_tensors="pt"))
        counts = iter(
            inputs["image_grid_thw"].prod(-1) // 4 if self.is_qwen else inputs.pop("num_soft_tokens_per_image")
        )
        before, row, after = self.marks
        text = "".join(item if isinstance(item, str) else before + row * int(next(counts)) + after for item in items)
        ids = torch.tensor([self.tokenizer.encode(f"<bos>user:{text}<bos>").ids + list(reply)])
        kinds = (ids == MARK_IDS[1]).long()
        if "unified" in self.model.config.model_type:
            # Its forward pass alone would let a picture see ahead in every layer, against the docstring of these masks.
            rows = torch.zeros(*ids.shape, 1)
            inputs["attention_mask"] = self.model.create_masks_for_generate(
                self.model.config, rows, None, None, None, kinds
            )
        return self.model(ids, mm_token_type_ids=kinds, **inputs, use_cache=False).logits[0], ids[0]

    def divergences(self, cli, name, *items, device="cpu"):
        """KL(transformers || ours) after each token of the prompt's text."""
        logits, ids = self.logits(items)
        theirs = logits.double().log_softmax(-1)
        (self.folder / "messages.txt").write_text(json.dumps(asking(*items)))
        probe = [cli.program.with_name("probe_picture_logits"), name, device, self.folder / "messages.txt"]
        result = subprocess.run(probe, capture_output=True, env=cli.env, check=False)
        assert result.returncode == 0, result.stderr
        ours = (
            torch.tensor(np.frombuffer(result.stdout, np.float32)).reshape(-1, theirs.shape[1]).double().log_softmax(-1)
        )
        return (theirs.exp() * (theirs - ours)).sum(-1)[ids != MARK_IDS[1]]
