"""Trains the Siamese embedding with triplet loss: the head alone, then the backbone too."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import fitting
from .crops import CRACKED, INTACT, MAP_CELLS, OTHER, UNKNOWN, Batch, Crops, random_batch
from .export import export
from .networks import EMBEDDER_BACKBONE, LOCAL_FEATURES, Embedder
from .restore import read_metadata, restore

MARGIN = 0.5
# A score of 1 stands for odds of e^3, about 20 to 1.
LOGIT_PER_SCORE = 3.0
# Scuffs and spots are not cracks, but some hide one.
OTHER_IS_CRACKED = 0.25


def triplet_loss(directions: Tensor, classes: Tensor) -> Tensor:
    """For each anchor and positive, the closest negative beyond the positive, or else the hardest."""
    distances = 2 - 2 * directions @ directions.T
    same = classes[:, None] == classes[None]
    beyond_any = 5.0
    negatives = distances.masked_fill(same, beyond_any).sort(1).values
    first_beyond = torch.searchsorted(negatives.detach(), distances.detach(), right=True)
    first_beyond *= first_beyond < (~same).sum(1, keepdim=True)
    pairs = same & ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    return (functional.relu(distances - negatives.gather(1, first_beyond) + MARGIN) * pairs).sum() / pairs.sum().clamp(
        min=1
    )


def score_losses(directions: Tensor, classes: Tensor) -> Tensor:
    """Trains the very score that culler computes, so that a doubtful crop lands between the centres."""
    cracked, intact = (
        functional.normalize((classes == name).float() @ directions, dim=0) for name in (CRACKED, INTACT)
    )
    wanted = (classes == CRACKED) + (classes == OTHER) * OTHER_IS_CRACKED
    scores = (directions * (cracked - intact)).sum(1)
    return functional.binary_cross_entropy_with_logits(LOGIT_PER_SCORE * scores, wanted, reduction="none")


def ripeness_loss(directions: Tensor, crops: Tensor) -> Tensor:
    """Keeps the fruit's colour in the first two numbers, which the other losses would train away."""
    edge = crops.shape[2] // 4
    middle = crops[:, :, edge:-edge, edge:-edge]
    yellowness = (middle[:, 1] - middle[:, 2]) / (middle[:, 0] + 0.05)
    wanted = torch.stack([yellowness.mean((1, 2)) - 0.15, 2 * yellowness.std((1, 2)) - 0.15], 1).clamp(-0.4, 0.4)
    return functional.mse_loss(directions[:, :2], wanted)


class Learner(nn.Module):
    """The embedder, and a head that points at painted cracks. That head is not exported: it only
    teaches where to look, which a label on the whole crop cannot."""

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self.embedder = embedder
        self.pointer = nn.Conv2d(LOCAL_FEATURES, 1, 1)

    def loss(self, batch: Batch) -> Tensor:
        with fitting.mixed_precision(batch.pictures.device):
            local, embeddings = self.embedder.describe(batch.pictures)
            pointed = self.pointer(local)
        directions = functional.normalize(embeddings.float())
        pointed = functional.interpolate(pointed.float(), MAP_CELLS, mode="bilinear")
        known = batch.crack_cells != UNKNOWN
        pointing = functional.binary_cross_entropy_with_logits(pointed, batch.crack_cells * known, known.float())
        scoring = score_losses(directions, batch.classes)
        # OTHER's soft label has a loss that never falls, which is no reason to dwell on it.
        batch.note_errors((1 - (-scoring.detach()).exp()) * torch.where(batch.classes == OTHER, 0.3, 1.0))
        return (
            0.3 * triplet_loss(directions, batch.classes)
            + scoring.mean()
            + 3 * pointing
            + 2 * ripeness_loss(directions, batch.pictures)
        )

    def validation_loss(self, crops: Crops) -> Tensor:
        chunks = torch.arange(len(crops), device=crops.pixels.device).split(256)
        with fitting.mixed_precision(crops.pixels.device):
            embeddings = torch.cat([self.embedder(crops.take(chunk).pictures) for chunk in chunks])
        return score_losses(functional.normalize(embeddings.float()), crops.classes).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, nargs="+", required=True, help="folders of crops, a sub-folder a class")
    parser.add_argument("--val", type=Path, nargs="+", required=True, help="the same, of other fruit")
    parser.add_argument("--stride", type=int, choices=(16, 32), default=16, help="where the backbone is cut")
    fitting.add_arguments(parser, EMBEDDER_BACKBONE, steps=3000, batch=64)
    arguments = parser.parse_args()
    metadata = {"backbone": arguments.backbone, "backbone_stride": str(arguments.stride)}
    if arguments.start:
        metadata = read_metadata(arguments.start)
        if "backbone_stride" not in metadata:
            parser.error(f"{arguments.start} is a detector: give --start a classifier")
    device = fitting.choose_device(arguments.seed)
    train, val = ([Crops(root, device) for root in roots] for roots in (arguments.train, arguments.val))
    if len({crops.side for crops in train + val}) > 1:
        parser.error("the folders hold crops of different sizes: write them all for the same classifier")
    embedder = Embedder(metadata["backbone"], int(metadata["backbone_stride"]), pretrained=not arguments.start)
    learner = Learner(embedder).to(device)
    samples = random_batch(train, 256).pictures
    if arguments.start:
        restore(embedder, arguments.start, samples)

    def batch_loss() -> Tensor:
        return learner.loss(random_batch(train, arguments.batch))

    def validation_loss() -> float:
        return float(torch.stack([learner.validation_loss(crops) for crops in val]).mean())

    head = fitting.Phase("head", 0.05, 1e-3, batch_loss, validation_loss, frozen=embedder.backbone)
    fitting.fit(learner, [head, fitting.Phase("whole", 0.95, 3e-3, batch_loss, validation_loss)], arguments)
    export(embedder, samples[:8], {0: "batch"}, metadata, arguments.out)
    print(f"Wrote {arguments.out}. It needs its own references: run `culler enrol` with it.")


if __name__ == "__main__":
    main()
