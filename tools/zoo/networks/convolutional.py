"""Classifiers, segmenters and a detector made of convolutions."""

from itertools import pairwise

import torch
from timm.models import ConvNeXt, ResNet, create_model
from timm.models.resnet import Bottleneck
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.efficientnet import MBConvConfig
from torchvision.models.mobilenetv3 import InvertedResidualConfig

from zoo.networks.parts import Adapter, Residual, conv


def small_mobilenet(*, dilated: bool) -> nn.Module:
    # inputs, window, expanded channels, outputs, squeezed, activation, stride, dilation
    blocks = [
        (16, 3, 16, 16, False, "RE", 1, 1),
        (16, 3, 32, 24, False, "RE", 2, 1),
        (24, 5, 48, 24, True, "RE", 1, 1),
        (24, 3, 64, 32, False, "HS", 2, 1),
        (32, 5, 64, 32, True, "HS", 1, 2 if dilated else 1),
    ]
    return models.MobileNetV3([InvertedResidualConfig(*block, 1.0) for block in blocks], 64, num_classes=24)


def mobilenet(small: bool) -> nn.Module:
    return small_mobilenet(dilated=False) if small else models.mobilenet_v3_large()


def efficientnet(small: bool) -> nn.Module:
    if not small:
        return models.efficientnet_b0()
    # expansion, window, stride, inputs, outputs, blocks
    stages = [(1, 3, 1, 32, 16, 1), (6, 3, 2, 16, 32, 1), (6, 5, 2, 32, 32, 2)]
    return models.EfficientNet([MBConvConfig(*stage) for stage in stages], 0.2, num_classes=24, last_channel=64)


def resnet50(small: bool) -> nn.Module:
    if small:
        return ResNet(Bottleneck, (2, 1, 1, 1), channels=(8, 16, 24, 32), num_classes=24)
    return models.resnet50()


def lraspp(small: bool) -> nn.Module:
    if small:
        backbone = IntermediateLayerGetter(small_mobilenet(dilated=True).features, {"3": "low", "6": "high"})
        model = models.segmentation.LRASPP(backbone, 24, 192, num_classes=5, inter_channels=32)
    else:
        model = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Adapter(model, lambda model, image: model(image)["out"])


def convnext(small: bool) -> nn.Module:
    if small:
        layout = {"depths": (1, 1, 1, 1), "dims": (16, 24, 32, 48), "num_classes": 24}
        return ConvNeXt(**layout, use_grn=True, ls_init_value=None, conv_mlp=True)
    return create_model("convnextv2_nano")


def normalized_conv(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, activation: type[nn.Module] = nn.SiLU
) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, size, stride, bias=False), nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    """The original's, padded so that sizes are kept."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(*(normalized_conv(each, outputs, 3, 1, nn.ReLU) for each in (inputs, outputs)))

        self.down = nn.ModuleList(twice(*pair) for pair in pairwise([3, *widths]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in pairwise(widths[::-1]))
        self.up = nn.ModuleList(twice(*pair) for pair in pairwise(widths[::-1]))
        self.head = conv(widths[0], 2)

    def forward(self, x: Tensor) -> Tensor:
        levels: list[Tensor] = []
        for block in self.down:
            levels.append(block(functional.max_pool2d(levels[-1], 2) if levels else x))
        x = levels.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([levels.pop(), enlarge(x)], 1))
        return self.head(x)


def unet(small: bool) -> nn.Module:
    return UNet([16, 32, 64] if small else [64, 128, 256, 512, 1024])


class CrossStage(nn.Module):
    """YOLOv8's C2f."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1, *, shortcut: bool = False) -> None:
        super().__init__()
        self.half_width = half = outputs // 2
        chain = Residual if shortcut else nn.Sequential
        self.enter = normalized_conv(inputs, outputs)
        self.blocks = nn.ModuleList(
            chain(normalized_conv(half, half, 3), normalized_conv(half, half, 3)) for _ in range(blocks)
        )
        self.leave = normalized_conv((2 + blocks) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split([self.half_width] * 2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):
    """YOLOv8's backbone, neck and head, before boxes are decoded."""

    def __init__(self, widths: list[int], depths: list[int], head_widths: tuple[int, int]) -> None:
        super().__init__()
        fine, middle, coarse = widths[2:]
        self.stem = normalized_conv(3, widths[0], 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(normalized_conv(inputs, outputs, 3, 2), CrossStage(outputs, outputs, depth, shortcut=True))
            for (inputs, outputs), depth in zip(pairwise(widths), depths, strict=True)
        )
        self.before_pools, self.after_pools = normalized_conv(coarse, coarse // 2), normalized_conv(2 * coarse, coarse)
        self.to_between, self.to_fine = CrossStage(coarse + middle, middle), CrossStage(middle + fine, fine)
        self.shrink_fine, self.to_middle = normalized_conv(fine, fine, 3, 2), CrossStage(fine + middle, middle)
        self.shrink_middle, self.to_coarse = normalized_conv(middle, middle, 3, 2), CrossStage(middle + coarse, coarse)
        self.heads = nn.ModuleList(
            nn.ModuleList(
                nn.Sequential(normalized_conv(inputs, width, 3), normalized_conv(width, width, 3), conv(width, width))
                for width in head_widths
            )
            for inputs in (fine, middle, coarse)
        )

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pyramid = [self.before_pools(levels[4])]
        for _ in range(3):
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, 1, 2))
        top = self.after_pools(torch.cat(pyramid, 1))
        between = self.to_between(torch.cat([functional.interpolate(top, scale_factor=2), levels[3]], 1))
        fine = self.to_fine(torch.cat([functional.interpolate(between, scale_factor=2), levels[2]], 1))
        middle = self.to_middle(torch.cat([self.shrink_fine(fine), between], 1))
        coarse = self.to_coarse(torch.cat([self.shrink_middle(middle), top], 1))
        anchors = [
            torch.cat([branch(level) for branch in head], 1).flatten(2)
            for level, head in zip((fine, middle, coarse), self.heads, strict=True)
        ]
        return torch.cat(anchors, 2)


def yolo(small: bool) -> nn.Module:
    if small:
        return Yolo([8, 16, 32, 48, 64], [1, 1, 1, 1], (16, 24))
    return Yolo([16, 32, 64, 128, 256], [1, 2, 2, 1], (64, 80))
