"""Transformers over pictures, alone or among convolutions."""

from functools import partial
from typing import Any

import torch
from timm.models import VisionTransformer, create_model
from torch import Tensor, nn
from transformers import (
    BitConfig,
    DetrConfig,
    DetrForObjectDetection,
    DPTConfig,
    DPTForDepthEstimation,
    MobileViTConfig,
    MobileViTForImageClassification,
    ResNetConfig,
    Swin2SRConfig,
    Swin2SRForImageSuperResolution,
)
from transformers.models.bit.modeling_bit import DynamicPad2d
from transformers.models.mobilevit.modeling_mobilevit import MobileViTLayer

from zoo.networks.parts import Adapter


def deit(small: bool) -> nn.Module:
    if small:
        return VisionTransformer(img_size=32, patch_size=8, embed_dim=64, depth=2, num_heads=2, num_classes=24)
    return create_model("deit_small_patch16_224")


def swin2sr(small: bool) -> nn.Module:
    """The lightweight 2x upscaler."""
    if small:
        layout = {"embed_dim": 32, "depths": [2], "num_heads": [2], "window_size": 4}
    else:
        layout = {"embed_dim": 60, "depths": [6] * 4, "num_heads": [6] * 4, "window_size": 8}
    model = Swin2SRForImageSuperResolution(Swin2SRConfig(**layout, upscale=2, upsampler="pixelshuffledirect"))
    return Adapter(model, lambda model, image: model(image).reconstruction)


def unfold_even_sizes(layer: Any, features: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """MobileViT's own rounds sizes up through int(), which makes constants of them in all but the script exporter."""
    if torch.jit.is_tracing():
        return MobileViTLayer.unfolding(layer, features)
    batch, channels, height, width = features.shape
    rows, columns = height // 2, width // 2
    patches = features.reshape(batch * channels * rows, 2, columns, 2).transpose(1, 2)
    patches = patches.reshape(batch, channels, rows * columns, 4).transpose(1, 3)
    counts = {"num_patches": rows * columns, "num_patches_height": rows, "num_patches_width": columns}
    folding = {"batch_size": batch, "channels": channels, "interpolate": False, **counts}
    return patches.reshape(batch * 4, rows * columns, channels), folding


def mobilevit(small: bool) -> nn.Module:
    narrow = {
        "hidden_sizes": [32, 32, 48],
        "neck_hidden_sizes": [8, 8, 16, 16, 24, 32, 64],
        "num_attention_heads": 2,
        "expand_ratio": 2.0,
    }
    model = MobileViTForImageClassification(
        MobileViTConfig(**narrow if small else {}, num_labels=24 if small else 1000)
    )
    stages = model.mobilevit.encoder.layer
    for stage in stages[2:]:
        stage.unfolding = partial(unfold_even_sizes, stage)
    if small:  # the configuration has no say in the depths
        del stages[1].layer[2:]
        for stage in stages[2:]:
            del stage.transformer.layer[1:]
    return Adapter(model, lambda model, image: model(image).logits)


def estimate_depth(model: Any, image: Tensor) -> Tensor:
    """The model's own forward takes only the size that it was trained at, though its parts take any."""
    embedded = model.dpt.embeddings(image, interpolate_pos_encoding=True)
    tokens, features = embedded.last_hidden_states, list(embedded.intermediate_activations)
    for index, layer in enumerate(model.dpt.encoder.layer):
        tokens = layer(tokens)
        if index in model.config.backbone_out_indices[2:]:
            features.append(tokens)
    patch = model.config.patch_size
    return model.head(model.neck(features, image.shape[2] // patch, image.shape[3] // patch))


def dpt(small: bool) -> nn.Module:
    stages: dict[str, Any] = {"depths": [3, 4, 9], "hidden_sizes": [256, 512, 1024]}
    layout: dict[str, Any] = {"neck_hidden_sizes": [256, 512, 768, 768]}
    if small:
        stages = {"depths": [1, 1, 1], "hidden_sizes": [32, 64, 64], "embedding_size": 16, "num_groups": 4}
        layout = {
            "image_size": 64,
            "hidden_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 64,
            "backbone_out_indices": [0, 0, 0, 1],
            "backbone_featmap_shape": [1, 64, 4, 4],
            "neck_hidden_sizes": [32, 64, 32, 32],
            "fusion_hidden_size": 16,
        }
    backbone = BitConfig(
        **stages,
        layer_type="bottleneck",
        global_padding="same",
        embedding_dynamic_padding=True,
        out_features=["stage1", "stage2", "stage3"],
    )
    config = DPTConfig(**layout, is_hybrid=True, backbone_config=backbone, reassemble_factors=[1, 1, 1, 0.5])
    model = DPTForDepthEstimation(config)
    for layer in model.modules():
        if isinstance(layer, DynamicPad2d):
            # The same for even sizes. Tracing the original would pad every picture to the example's size.
            layer.compute_padding = lambda _, window, stride, dilation: (window - 1) * dilation + 1 - stride
    return Adapter(model, estimate_depth)


def detect(model: Any, image: Tensor) -> tuple[Tensor, Tensor]:
    found = model(image)
    return found.logits, found.pred_boxes


def detr(small: bool) -> nn.Module:
    stages: dict[str, Any] = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
    layout = {"num_labels": 91}
    if small:
        stages = {"depths": [1, 1, 1, 1], "hidden_sizes": [16, 16, 24, 32], "embedding_size": 16}
        layout = {"num_labels": 7, "d_model": 32, "num_queries": 10, "encoder_layers": 1, "decoder_layers": 2}
        for side in ("encoder", "decoder"):
            layout |= {f"{side}_attention_heads": 2, f"{side}_ffn_dim": 64}
    backbone = ResNetConfig(**stages, layer_type="basic", out_features=["stage4"])
    return Adapter(DetrForObjectDetection(DetrConfig(**layout, backbone_config=backbone)), detect)
