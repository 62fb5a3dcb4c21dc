"""Trains the detector: on synthetic scenes, then on real photos, at first with the backbone frozen."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import torch
import yaml
from torch import Tensor
from torch.nn import functional

from . import fitting
from .export import export
from .networks import DETECTOR_BACKBONE, STRIDES, Detector
from .pictures import relight
from .restore import read_metadata, restore
from .scenes import NO_FRUIT, Batch, Scenes, class_names

CELLS_PER_FRUIT = 10
USUAL_FRUIT_PX = 48
# Of each set's validation pictures.
MOST_VALIDATED = 128
# While it learns from real photos, this share of each batch stays synthetic, or it would forget belts.
SYNTHETIC_SHARE = 0.45
SYNTHETIC_ZOOM, REAL_ZOOM = 0.2, 0.6


def overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union, and its generalised form, of corners on the last axis."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        extent = (high - low).clamp(min=0)
        return extent[..., 0] * extent[..., 1]

    (first_low, first_high), (second_low, second_high) = first.split(2, -1), second.split(2, -1)
    shared = area(first_low.maximum(second_low), first_high.minimum(second_high))
    union = area(first_low, first_high) + area(second_low, second_high) - shared + 1e-6
    hull = area(first_low.minimum(second_low), first_high.maximum(second_high)) + 1e-6
    return shared / union, shared / union - (hull - union) / hull


@torch.no_grad()
def assign(centres: Tensor, proposed: Tensor, confidence: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Gives each fruit the cells that already see it best, as in Feng et al.'s task-aligned learning.
    Returns each cell's fruit, and the confidence that it should have: zero for background."""
    boxes = batch.boxes[:, :, None]
    reach = ((boxes[..., 2:] - boxes[..., :2]) / 2).clamp(min=STRIDES[0] * 0.6)
    inside = ((centres - (boxes[..., :2] + boxes[..., 2:]) / 2).abs() < reach).all(3)
    inside &= (batch.classes != NO_FRUIT)[..., None]
    iou = (overlap(boxes, proposed[:, None])[0] + 0.01) * inside
    merit = confidence[:, None].sqrt() * iou**5
    merit = merit * (merit >= merit.topk(CELLS_PER_FRUIT, 2).values[..., -1:])
    fruit = (iou * (merit > 0)).argmax(1)
    wanted = merit / merit.amax(2, keepdim=True).clamp(min=1e-30) * iou.amax(2, keepdim=True).clamp(0.1, 1).sqrt()
    return fruit, wanted.gather(1, fruit[:, None])[:, 0]


def detection_loss(network: Detector, batch: Batch) -> Tensor:
    with fitting.mixed_precision(batch.pictures.device):
        centres, corners, logits = network.propose(batch.pictures)
    fruit, wanted = assign(centres.T, corners.mT, logits[:, 0].sigmoid(), batch)
    boxes = batch.boxes.gather(1, fruit[..., None].expand(-1, -1, 4))
    box_error = 1 - overlap(corners.mT, boxes)[1]
    class_error = functional.cross_entropy(logits[:, 1:], batch.classes.gather(1, fruit).clamp(min=0), reduction="none")
    presence_error = functional.binary_cross_entropy_with_logits(logits[:, 0], wanted, reduction="sum")
    # A scene holds dozens of small fruit or one large one, and the large are the ones worth judging.
    weight = wanted * ((boxes[..., 2:] - boxes[..., :2]).mean(2) / USUAL_FRUIT_PX).clamp(0.5, 4)
    return (presence_error + (weight * (4 * box_error + 1.2 * class_error)).sum()) / wanted.sum().clamp(min=1)


def random_batch(synthetic: list[Scenes], real: list[Scenes], size: int) -> Batch:
    synthetic_share = SYNTHETIC_SHARE if synthetic and real else float(bool(synthetic))
    parts = []
    for sets, share, zoom in ((synthetic, synthetic_share, SYNTHETIC_ZOOM), (real, 1 - synthetic_share, REAL_ZOOM)):
        # By the square root of its fruit, so that a small set is neither drowned nor learnt by heart.
        weights = [(scenes.fruit + 1) ** 0.5 for scenes in sets]
        for scenes, weight in zip(sets, weights, strict=True):
            parts.append(scenes.random_views(max(1, round(size * share * weight / sum(weights))), zoom))
    batch = Batch.joined(parts)
    batch.pictures = relight(batch.pictures, 0.9)
    return batch


def validator(network: Detector, sets: list[Scenes]) -> Callable[[], float]:
    def set_loss(scenes: Scenes) -> Tensor:
        chunks = torch.arange(
            0, len(scenes), math.ceil(len(scenes) / MOST_VALIDATED), device=scenes.pixels.device
        ).split(16)
        return torch.stack([detection_loss(network, scenes.whole_views(chunk)) for chunk in chunks]).mean()

    return lambda: float(torch.stack([set_loss(scenes) for scenes in sets]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--synthetic", type=Path, nargs="+", default=[], help="sets from `culler synth`")
    parser.add_argument("--real", type=Path, nargs="+", default=[], help="YOLO-layout sets of photos")
    parser.add_argument("--view", type=int, default=320, help="the side of each view, a multiple of 32")
    fitting.add_arguments(parser, DETECTOR_BACKBONE, steps=3000, batch=16)
    arguments = parser.parse_args()
    namings = {tuple(class_names(root)) for root in arguments.synthetic + arguments.real}
    if len(namings) != 1:
        parser.error("give --synthetic or --real sets, all with the same class names in the same order")
    names = namings.pop()
    start = read_metadata(arguments.start) if arguments.start else {"backbone": arguments.backbone}
    if arguments.start and "names" not in start:
        parser.error(f"{arguments.start} is a classifier: give --start a detector")
    metadata = start | {"names": str(dict(enumerate(names)))}
    device = fitting.choose_device(arguments.seed)
    synthetic, synthetic_val, real, real_val = (
        [Scenes(root, split, arguments.view, device) for root in roots]
        for roots in (arguments.synthetic, arguments.real)
        for split in ("train", "val")
    )
    known = yaml.safe_load(start["names"]) if arguments.start else names
    network = Detector(len(known), metadata["backbone"], pretrained=not arguments.start).to(device)
    samples = random_batch(synthetic, real, 32).pictures
    if arguments.start:
        restore(network, arguments.start, samples)
        if start["names"] != metadata["names"]:
            network.forget_classes(len(names))

    def loss_on(real: list[Scenes]) -> Callable[[], Tensor]:
        return lambda: detection_loss(network, random_batch(synthetic, real, arguments.batch))

    phases = []
    if synthetic and not (arguments.start and real):
        phases.append(fitting.Phase("synthetic", 0.3, 3e-3, loss_on([]), validator(network, synthetic_val)))
    if real:
        on_real = validator(network, real_val + synthetic_val)
        phases.append(fitting.Phase("real, frozen", 0.03, 1e-3, loss_on(real), on_real, frozen=network.backbone))
        phases.append(fitting.Phase("real", 0.67, 3e-3, loss_on(real), on_real))
    fitting.fit(network, phases, arguments)
    export(network, samples[:1], {2: "height", 3: "width"}, metadata, arguments.out)
    print(f"Wrote {arguments.out}. `culler eval` on validation photos gives the confidence with the best F1.")


if __name__ == "__main__":
    main()
