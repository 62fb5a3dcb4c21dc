"""The detector and the embedding network. Both take RGB from 0 to 1."""

import math
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

DETECTOR_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
EMBEDDER_BACKBONE = "efficientnet_lite0.ra_in1k"
STRIDES = (8, 16, 32)
LOCAL_FEATURES = 256


def conv_block(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def separable_block(channels: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(conv_block(channels, channels, kernel, groups=channels), conv_block(channels, channels))


class Backbone(nn.Module):
    """An ImageNet network from timm, cut after the last of the wanted strides."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, strides: tuple[int, ...], pretrained: bool) -> None:
        super().__init__()
        stages = [int(math.log2(stride)) - 1 for stride in strides]
        features: Any = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=stages)
        source = features.pretrained_cfg
        self.register_buffer("mean", torch.tensor(source["mean"]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(source["std"]).view(1, 3, 1, 1))
        self.channels: list[int] = features.feature_info.channels()
        if hasattr(features, "blocks"):
            # timm keeps running the mobile networks' later blocks, though nothing reads them.
            last_stage = features.feature_info.get("stage")[-1]
            features.blocks = features.blocks[:last_stage]
        self.features: nn.Module = features

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.features((pictures - self.mean) / self.deviation)
        return maps


class Detector(nn.Module):
    """One stage and anchor-free, in the YOLO family: each cell of three grids proposes one box."""

    def __init__(self, classes: int, backbone: str = DETECTOR_BACKBONE, width: int = 64, pretrained: bool = True):
        super().__init__()
        self.backbone = Backbone(backbone, STRIDES, pretrained)
        self.lateral = nn.ModuleList(conv_block(channels, width) for channels in self.backbone.channels)
        self.merge = nn.ModuleList(separable_block(width, 5) for _ in STRIDES)
        self.heads = nn.ModuleList()
        for _ in STRIDES:
            answer = nn.Conv2d(width, 5 + classes, 1)
            nn.init.normal_(answer.weight, std=0.01)
            # Start by expecting no fruit, in boxes a few cells wide.
            answer.bias = nn.Parameter(torch.tensor([1.5] * 4 + [-4.5] + [0.0] * classes))
            self.heads.append(nn.Sequential(separable_block(width), separable_block(width), answer))

    def forget_classes(self, classes: int) -> None:
        """Keeps what it knows of finding and boxing fruit, and starts afresh on this many classes."""
        for answer in self.heads.modules():
            if isinstance(answer, nn.Conv2d) and answer.bias is not None:
                answer.weight = nn.Parameter(functional.pad(answer.weight[:5], (0, 0, 0, 0, 0, 0, 0, classes)))
                answer.bias = nn.Parameter(functional.pad(answer.bias[:5], (0, classes)))
                answer.out_channels = 5 + classes

    def propose(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Per cell: its centre `[2, cells]`, its box's corners `[batch, 4, cells]`, and logits for
        being a fruit and then for each class `[batch, 1 + classes, cells]`."""
        maps = self.backbone(pictures)
        centres, reaches, logits = [], [], []
        above = None
        for level in reversed(range(len(STRIDES))):
            merged = self.lateral[level](maps[level])
            if above is not None:
                merged = merged + functional.interpolate(above, scale_factor=2.0)
            above = self.merge[level](merged)
            answer = self.heads[level](above).float()
            rows, columns = (torch.arange(cells, device=answer.device).float() for cells in answer.shape[2:])
            grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1])
            centres.append((grid.flatten(1) + 0.5) * STRIDES[level])
            cells = answer.flatten(2)
            # A reach may be a little negative: a tiny fruit can lie between the cells' centres.
            reaches.append((functional.softplus(cells[:, :4]) * 1.5 - 0.5) * STRIDES[level])
            logits.append(cells[:, 4:])
        centre, reach = torch.cat(centres, 1), torch.cat(reaches, 2)
        return centre, torch.cat([centre - reach[:, :2], centre + reach[:, 2:]], 1), torch.cat(logits, 2)

    def forward(self, pictures: Tensor) -> Tensor:
        """`[batch, 4 + classes, cells]`: centre, size and a confidence a class."""
        _, corners, logits = self.propose(pictures)
        first, last, classes = corners[:, :2], corners[:, 2:], logits[:, 1:]
        # The likeliest class gets the whole confidence, so that a fruit between two colours is not lost.
        confidence = logits[:, :1].sigmoid() * (classes - classes.amax(1, keepdim=True)).exp()
        return torch.cat([(first + last) / 2, last - first, confidence], 1)


class Embedder(nn.Module):
    """One arm of the Siamese network: a crop to a vector whose direction tells what the fruit is like."""

    def __init__(self, backbone: str = EMBEDDER_BACKBONE, stride: int = 16, length: int = 128, pretrained: bool = True):
        super().__init__()
        self.backbone = Backbone(backbone, (stride,), pretrained)
        self.widen = conv_block(self.backbone.channels[0], LOCAL_FEATURES)
        self.head = nn.Sequential(
            nn.Linear(2 * LOCAL_FEATURES, 256),
            nn.BatchNorm1d(256),
            nn.ReLU(inplace=True),
            nn.Dropout(0.2),
            nn.Linear(256, length),
        )

    def describe(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The map of local features, and the embedding."""
        local = self.widen(self.backbone(crops)[0])
        # The maximum keeps a hairline that the mean would dilute.
        return local, self.head(torch.cat([local.mean((2, 3)), local.amax((2, 3))], 1))

    def forward(self, crops: Tensor) -> Tensor:
        return self.describe(crops)[1]
