"""YOLO-layout sets, held on the training device and cut into random views."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
import yaml
from PIL import Image
from torch import Tensor
from torch.nn import functional

from . import pictures

# Larger photos are shrunk to this many views wide.
WIDEST_IN_VIEWS = 2.4
# A fruit with less of its box in a view is not labelled there.
LEAST_IN_VIEW = 0.25
NO_FRUIT = -1


@dataclass
class Batch:
    pictures: Tensor
    # [batch, fruit, 4] corners, and [batch, fruit] classes filled up with NO_FRUIT.
    boxes: Tensor
    classes: Tensor

    @staticmethod
    def joined(parts: list["Batch"]) -> "Batch":
        most = max(part.classes.shape[1] for part in parts)
        return Batch(
            torch.cat([part.pictures for part in parts]).contiguous(memory_format=torch.channels_last),
            torch.cat([functional.pad(part.boxes, (0, 0, 0, most - part.boxes.shape[1])) for part in parts]),
            torch.cat(
                [functional.pad(part.classes, (0, most - part.classes.shape[1]), value=NO_FRUIT) for part in parts]
            ),
        )


def class_names(root: Path) -> list[str]:
    if not (root / "data.yaml").exists():
        raise SystemExit(f"{root} has no data.yaml: see docs/training.md for the YOLO layout")
    names = yaml.safe_load((root / "data.yaml").read_text("utf-8-sig"))["names"]
    return [str(names[index]) for index in range(len(names))]


def read_labels(path: Path, classes: int) -> list[list[float]]:
    """A picture with no label file holds no fruit."""
    rows = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines() if path.exists() else [], 1):
        try:
            row = [float(field) for field in line.split()]
        except ValueError:
            row = [math.nan]
        if row and not (len(row) == 5 and row[0] in range(classes) and all(0 <= share <= 1.01 for share in row[1:])):
            raise SystemExit(
                f"{path}:{number}: expected a class below {classes}, then x, y, width and height from 0 to 1"
            )
        rows += [row] if row else []
    return rows


class Scenes:
    def __init__(self, root: Path, split: str, view_px: int, device: torch.device) -> None:
        folder = root / "images" / split
        paths = pictures.list_pictures(folder)
        if not paths:
            raise SystemExit(f"{folder} holds no pictures: a set needs images/train and images/val")
        longest = max(max(Image.open(path).size) for path in paths[:: 1 + len(paths) // 200])
        self.view_px, self.side = view_px, min(longest, round(view_px * WIDEST_IN_VIEWS))
        self.pixels, self.sizes = pictures.load(paths, self.side, device)
        classes = len(class_names(root))
        rows = [
            read_labels(root / "labels" / split / p.relative_to(folder).with_suffix(".txt"), classes) for p in paths
        ]
        self.fruit, most = sum(map(len, rows)), max(1, *map(len, rows))
        labels = torch.tensor([row + [[NO_FRUIT, 0, 0, 0, 0]] * (most - len(row)) for row in rows], device=device)
        self.classes = labels[..., 0].long()
        self.centres, self.extents = labels[..., 1:3] * self.sizes[:, None], labels[..., 3:] * self.sizes[:, None]

    def __len__(self) -> int:
        return len(self.pixels)

    def random_views(self, count: int, zoom_spread: float) -> Batch:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(count, *shape, device=self.pixels.device) * 2 - 1

        chosen = torch.randint(len(self), (count,), device=self.pixels.device)
        zoom = (uniform(1) * zoom_spread + uniform(2) * 0.1).exp()
        # Most views stay square to the picture, as belts and letterbox bars are.
        quarter_turns = (uniform() * 2).floor() * (uniform() > 0)
        angle = quarter_turns * (math.pi / 2) + uniform() * 0.5 * (uniform() > 0.4)
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        to_view = turn * zoom[:, None]
        to_view[:, 0] *= torch.where(uniform(1) > 0, 1.0, -1.0)
        slack = (self.sizes[chosen] - self.view_px / zoom).abs() / 2 + 0.08 * self.view_px
        return self.views(chosen, self.sizes[chosen] / 2 + uniform(2) * slack, to_view, self.view_px)

    def whole_views(self, chosen: Tensor) -> Batch:
        unturned = torch.eye(2, device=self.pixels.device).expand(len(chosen), 2, 2)
        view_px = math.ceil(self.side / 32) * 32
        return self.views(chosen, (self.sizes[chosen] / 2).floor(), unturned, view_px)

    def views(self, chosen: Tensor, look_at: Tensor, to_view: Tensor, view_px: int) -> Batch:
        from_view = torch.linalg.inv_ex(to_view).inverse
        theta = torch.cat([from_view * (view_px / self.side), (look_at * (2 / self.side) - 1)[..., None]], 2)
        grid = functional.affine_grid(theta, [len(chosen), 3, view_px, view_px], align_corners=False)
        grey = pictures.PADDING_GREY / 255
        seen = functional.grid_sample(pictures.to_input(self.pixels[chosen]) - grey, grid, align_corners=False) + grey
        centres = (self.centres[chosen] - look_at[:, None]) @ to_view.mT + view_px / 2
        # Fruit is round: turning the ellipse in its box keeps the box tight.
        extents = (self.extents[chosen].square() @ to_view.square().mT).sqrt()
        boxes = torch.cat([centres - extents / 2, centres + extents / 2], 2).clamp(0, view_px)
        in_view = (boxes[..., 2:] - boxes[..., :2]).prod(2) > LEAST_IN_VIEW * extents.prod(2)
        return Batch(seen, boxes, torch.where(in_view, self.classes[chosen], NO_FRUIT))
