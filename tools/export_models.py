"""Export a model too large to upload, with random weights: export_models.py NAME FOLDER

Needs PyTorch, torchvision and transformers, and no network. To add a model, add a function to EXPORTS.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path


def resnet(path: Path) -> None:
    """ResNet-50 in fp16. input: 1x3x224x224; output: 1x1000."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            # Damping each residual branch keeps an untrained network's activations within fp16's range.
            torch.nn.init.uniform_(layer.weight, *((0.1, 0.4) if name.endswith("bn3") else (0.8, 1.2)))
            torch.nn.init.normal_(layer.bias, std=0.1)
    example = torch.randn(1, 3, 224, 224).half()
    torch.onnx.export(
        model.half(), (example,), path, input_names=["input"], output_names=["output"], opset_version=17, dynamo=False
    )


def bert(path: Path) -> None:
    """MiniLM-L6's layout. input_ids, attention_mask, token_type_ids: BxL; last_hidden_state: BxLx384."""
    import torch
    import transformers

    torch.manual_seed(0)
    layout = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    model = transformers.BertModel(transformers.BertConfig(**layout, use_cache=False), add_pooling_layer=False)
    ids = torch.randint(1000, (2, 16))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
    open_dimensions = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    torch.onnx.export(
        model.eval(),
        (),
        path,
        kwargs=inputs,
        input_names=list(inputs),
        output_names=["last_hidden_state"],
        dynamic_shapes=dict.fromkeys(inputs, open_dimensions),
        dynamo=True,
        external_data=False,
    )


def network(name: str, path: Path) -> None:
    import vision_networks

    path.write_bytes(vision_networks.build(name).SerializeToString())


def cameras(path: Path) -> None:
    """A detector, and beside it the classifier for its crops."""
    network("mobilenet", path.with_name("cameras_classifier.onnx"))
    network("decoding_yolo", path)


EXPORTS: dict[str, Callable[[Path], None]] = {
    **{name: partial(network, name) for name in ("mobilenet", "efficientnet", "resnet50", "unet", "yolo")},
    "resnet": resnet,
    "bert": bert,
    "cameras": cameras,
    "tiles": partial(network, "upscaler"),
}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    unfinished = Path(folder, f"{name}.part.onnx")
    EXPORTS[name](unfinished)
    unfinished.rename(Path(folder, f"{name}.onnx"))
