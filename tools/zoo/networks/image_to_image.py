"""Networks that make a picture from pictures."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.networks.parts import Residual, conv


class SpanBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.third = (conv(width, width, 3) for _ in range(3))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        early = self.first(x)
        late = self.third(functional.silu(self.second(functional.silu(early))))
        return (late + x) * (torch.sigmoid(late) - 0.5), early


class Span(nn.Module):
    """A 2x upscaler whose blocks gate themselves."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = conv(3, width, 3)
        self.blocks = nn.ModuleList(SpanBlock(width) for _ in range(blocks))
        self.last = conv(width, width, 3)
        self.head = nn.Sequential(conv(4 * width, width), conv(width, 12, 3), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        features = [self.stem(x)]
        for block in self.blocks:
            x, early = block(features[-1])
            features.append(x)
        return self.head(torch.cat([features[0], self.last(x), features[1], early], 1))


def span(small: bool) -> nn.Module:
    return Span(16, 2) if small else Span(48, 6)


class ChannelNorm(nn.Module):
    """Layer norm over the channels of NCHW, spelt out as NAFNet has it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        unit = centred / (centred.pow(2).mean(1, keepdim=True) + 1e-6).sqrt()
        return self.weight.view(1, -1, 1, 1) * unit + self.bias.view(1, -1, 1, 1)


def gated(x: Tensor) -> Tensor:
    values, gates = x.chunk(2, 1)
    return values * gates


class NafBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide = 2 * width
        self.spatial = nn.Sequential(ChannelNorm(width), conv(width, wide), conv(wide, wide, 3, groups=wide))
        self.attend = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(width, width))
        self.widen = nn.Sequential(ChannelNorm(width), conv(width, wide))
        self.after_spatial, self.narrow = conv(width, width), conv(width, width)
        self.beta, self.gamma = (nn.Parameter(torch.zeros(1, width, 1, 1)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        mixed = gated(self.spatial(x))
        x = x + self.after_spatial(mixed * self.attend(mixed)) * self.beta
        return x + self.narrow(gated(self.widen(x))) * self.gamma


class NafNet(nn.Module):
    def __init__(self, width: int, encoders: list[int], middle: int, decoders: list[int]) -> None:
        super().__init__()

        def stage(width: int, blocks: int) -> nn.Module:
            return nn.Sequential(*(NafBlock(width) for _ in range(blocks)))

        widths = [width << level for level in range(len(encoders))]
        self.stem, self.head = conv(3, width, 3), conv(width, 3, 3)
        self.encoders = nn.ModuleList(map(stage, widths, encoders))
        self.shrink = nn.ModuleList(nn.Conv2d(each, 2 * each, 2, 2) for each in widths)
        self.middle = stage(2 * widths[-1], middle)
        self.enlarge = nn.ModuleList(
            nn.Sequential(conv(2 * each, 4 * each, bias=False), nn.PixelShuffle(2)) for each in widths[::-1]
        )
        self.decoders = nn.ModuleList(map(stage, widths[::-1], decoders))

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for encoder, shrink in zip(self.encoders, self.shrink, strict=True):
            skips.append(encoder(x))
            x = shrink(skips[-1])
        x = self.middle(x)
        for enlarge, decoder in zip(self.enlarge, self.decoders, strict=True):
            x = decoder(enlarge(x) + skips.pop())
        return self.head(x) + image


def nafnet(small: bool) -> nn.Module:
    return NafNet(16, [1, 1], 1, [1, 0]) if small else NafNet(32, [2, 2, 4, 8], 12, [2, 2, 2, 2])


def cyclegan(small: bool) -> nn.Module:
    width, blocks = (8, 2) if small else (64, 9)

    def reflected(inputs: int, outputs: int, size: int) -> list[nn.Module]:
        return [nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size)]

    def finish(width: int) -> list[nn.Module]:
        return [nn.InstanceNorm2d(width), nn.ReLU()]

    wide = 4 * width
    layers = [*reflected(3, width, 7), *finish(width)]
    for each in (width, 2 * width):
        layers += [conv(each, 2 * each, 3, 2), *finish(2 * each)]
    for _ in range(blocks):
        layers.append(
            Residual(*reflected(wide, wide, 3), *finish(wide), *reflected(wide, wide, 3), nn.InstanceNorm2d(wide))
        )
    for each in (2 * width, width):
        layers += [nn.ConvTranspose2d(2 * each, each, 3, 2, 1, output_padding=1), *finish(each)]
    return nn.Sequential(*layers, *reflected(width, 3, 7), nn.Tanh())


def rescale(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else functional.interpolate(x, scale_factor=factor, mode="bilinear")


def warp(image: Tensor, flow: Tensor) -> Tensor:
    """`flow` is in pixels. The grid is worked out in fp32, since fp16 cannot count a frame's columns finely."""
    height, width = image.shape[2:]
    columns = torch.arange(width, dtype=torch.float32, device=image.device)
    rows = torch.arange(height, dtype=torch.float32, device=image.device)
    across = (columns + flow[:, 0].float()) * 2 / (width - 1) - 1
    down = (rows[:, None] + flow[:, 1].float()) * 2 / (height - 1) - 1
    grid = torch.stack([across, down], 3).to(image.dtype)
    return functional.grid_sample(image, grid, padding_mode="border", align_corners=True)


class FlowBlock(nn.Module):
    """Estimates two flows and a blending mask at 1/`scale` of the size."""

    def __init__(self, inputs: int, width: int, depth: int, scale: int) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(conv(inputs, outputs, 3, stride), nn.PReLU(outputs))

        self.scale = scale
        self.layers = nn.Sequential(
            layer(inputs, width // 2, 2),
            layer(width // 2, width, 2),
            Residual(*(layer(width, width) for _ in range(depth))),
            nn.ConvTranspose2d(width, 5, 4, 2, 1),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        estimate = rescale(self.layers(rescale(x, 1 / self.scale)), 2.0 * self.scale)
        return estimate[:, :4] * self.scale, estimate[:, 4:]


class Rife(nn.Module):
    """The frame between two, from coarse to fine."""

    def __init__(self, widths: tuple[int, int, int], depth: int) -> None:
        super().__init__()
        self.first = FlowBlock(6, widths[0], depth, 4)
        self.refiners = nn.ModuleList([FlowBlock(17, widths[1], depth, 2), FlowBlock(17, widths[2], depth, 1)])

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        flow, mask = self.first(torch.cat([first, second], 1))
        for refiner in self.refiners:
            warped = warp(first, flow[:, :2]), warp(second, flow[:, 2:])
            flow_change, mask_change = refiner(torch.cat([first, second, *warped, mask, flow], 1))
            flow, mask = flow + flow_change, mask + mask_change
        share = torch.sigmoid(mask)
        return warp(first, flow[:, :2]) * share + warp(second, flow[:, 2:]) * (1 - share)


def rife(small: bool) -> nn.Module:
    return Rife((32, 32, 16), 2) if small else Rife((240, 160, 96), 8)
