"""Folders of crops that culler wrote, held on the training device."""

from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from . import pictures

INTACT, CRACKED, OTHER = 0, 1, 2
CRACK_MAPS = ".crack-maps"
MAP_CELLS = 8
# A cell of a crack map holds a crack when some pixel of it moved by this many levels.
VISIBLE_LEVELS = 20
UNKNOWN = -1.0
# A crop is shown again in proportion to its last error. The floor keeps easy ones in mind; the
# ceiling keeps the mislabelled from taking over.
LEAST_URGENT, MOST_URGENT = 0.1, 0.5


@dataclass
class Batch:
    pictures: Tensor
    classes: Tensor
    # [batch, 1, cells, cells]: 1 on a crack, 0 off it, or UNKNOWN.
    crack_cells: Tensor
    # Each set that it came from, and which of its crops.
    origins: list[tuple["Crops", Tensor]]

    def note_errors(self, errors: Tensor) -> None:
        shares = errors.clamp(LEAST_URGENT, MOST_URGENT).split([len(chosen) for _, chosen in self.origins])
        for (crops, chosen), share in zip(self.origins, shares, strict=True):
            crops.urgency[chosen] = share


class Crops:
    """`root/CLASS/*`. Classes besides `intact` and `cracked` are all OTHER."""

    def __init__(self, root: Path, device: torch.device) -> None:
        folders = sorted(folder for folder in root.glob("[!.]*") if folder.is_dir())
        listed = [(path, folder.name.lower()) for folder in folders for path in pictures.list_pictures(folder)]
        if not {"intact", "cracked"} <= {name for _, name in listed}:
            raise SystemExit(f"{root} needs crops in both intact/ and cracked/")
        paths = [path for path, _ in listed]
        self.side = Image.open(paths[0]).width
        self.pixels, sizes = pictures.load(paths, self.side, device)
        if (sizes != self.side).any() or self.side > 512:
            raise SystemExit(f"{root} holds photos, not crops of one size: cut them with `culler inspect --crops`")
        numbers = {"intact": INTACT, "cracked": CRACKED}
        self.classes = torch.tensor([numbers.get(name, OTHER) for _, name in listed], device=device)
        self.urgency = torch.full((len(paths),), MOST_URGENT, device=device)
        known_sound = torch.where(self.classes == INTACT, 0.0, UNKNOWN)
        self.crack_cells = known_sound.view(-1, 1, 1, 1).repeat(1, 1, MAP_CELLS, MAP_CELLS)
        maps = {path.name: path for path in (root / CRACK_MAPS).glob("*")}
        mapped = [index for index, (path, name) in enumerate(listed) if name == "cracked" and path.name in maps]
        if mapped:
            levels, _ = pictures.load([maps[paths[index].name] for index in mapped], self.side, device, "L")
            visible = ((chunk > VISIBLE_LEVELS).float().permute(0, 3, 1, 2) for chunk in levels.split(4096))
            self.crack_cells[mapped] = torch.cat(
                [functional.adaptive_max_pool2d(chunk, MAP_CELLS) for chunk in visible]
            )

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, chosen: Tensor) -> Batch:
        return Batch(
            pictures.to_input(self.pixels[chosen]), self.classes[chosen], self.crack_cells[chosen], [(self, chosen)]
        )

    def draw(self, count: int) -> Batch:
        totals = self.urgency.cumsum(0)
        chosen = torch.searchsorted(totals, torch.rand(count, device=totals.device) * totals[-1])
        return self.take(chosen.clamp(max=len(self) - 1))


def random_batch(sets: list[Crops], size: int) -> Batch:
    """From each set by the square root of its size, turned, mirrored and relit."""
    weights = [len(crops) ** 0.5 for crops in sets]
    parts = [
        crops.draw(max(1, round(size * weight / sum(weights)))) for crops, weight in zip(sets, weights, strict=True)
    ]
    crops, cells = torch.cat([part.pictures for part in parts]), torch.cat([part.crack_cells for part in parts])
    for turn in (methodcaller("flip", 2), methodcaller("flip", 3), methodcaller("transpose", 2, 3)):
        turned = torch.rand(len(crops), 1, 1, 1, device=crops.device) < 0.5
        crops, cells = torch.where(turned, turn(crops), crops), torch.where(turned, turn(cells), cells)
    crops = pictures.relight(crops, 0.7).contiguous(memory_format=torch.channels_last)
    return Batch(crops, torch.cat([part.classes for part in parts]), cells, [part.origins[0] for part in parts])
