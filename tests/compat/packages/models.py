"""Fetches or makes the models that programs.py needs, in the folder that is named."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from huggingface_hub import hf_hub_download
from programs import PIPER_VOICE

MINILM_FILES = ["onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]


def fetch(folder):
    for name in MINILM_FILES:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=folder / "minilm")
    for name in (PIPER_VOICE, f"{PIPER_VOICE}.json"):
        hf_hub_download("rhasspy/piper-voices", name, local_dir=folder / "piper")


def make_u2net(path):
    """rembg's own models are on no model hub. This has their signature, and random weights."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        u2net (float[1, 3, 320, 320] image) => (float[1, 1, 320, 320] mask) <float[4] twice = {1, 1, 2, 2}> {
            near = Conv<pads = [1, 1, 1, 1]>(image, first)
            small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(near)
            active = Relu(small)
            far = Resize<mode = "linear">(active, , twice)
            both = Concat<axis = 1>(near, far)
            score = Conv<pads = [1, 1, 1, 1]>(both, last)
            mask = Sigmoid(score)
        }""")
    chance = np.random.default_rng(0)
    for name, shape in {"first": (8, 3, 3, 3), "last": (1, 16, 3, 3)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(chance.normal(0, 0.1, shape).astype("f"), name))
    onnx.save(model, path)


def make_gpt2(folder):
    """A small decoder with random weights, exported by Optimum with its cache."""
    import torch
    from optimum.exporters.onnx import onnx_export_from_model
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "n_positions": 64, "n_embd": 32, "n_layer": 2, "n_head": 4}
    model = GPT2LMHeadModel(GPT2Config(**sizes, initializer_range=0.3, bos_token_id=1, eos_token_id=None))
    onnx_export_from_model(model.eval(), folder, task="text-generation-with-past", do_validation=False)


def make_tokenizer(path, tokenizer_json):
    numbers = json.loads(tokenizer_json.read_text())["model"]["vocab"]
    outputs = ["ids", "types", "mask"]
    vocabulary = "\n".join(sorted(numbers, key=numbers.get))
    node = onnx.helper.make_node("BertTokenizer", ["text"], outputs, domain="ai.onnx.contrib", vocab_file=vocabulary)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19, "ai.onnx.contrib" : 1]>
        tokenizer (string[1] text) => (int64[n] ids, int64[n] types, int64[n] mask) {}""")
    model.graph.node.append(node)
    onnx.save(model, path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    fetch(folder)
    make_u2net(folder / "u2net.onnx")
    make_gpt2(folder / "gpt2")
    make_tokenizer(folder / "tokenizer.onnx", folder / "minilm" / "tokenizer.json")
