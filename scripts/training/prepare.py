"""Sorts the public photo sets into what training reads, and carves validation out of them.

Only `train` folders are opened. The result is small enough to copy to a GPU machine:

    photos/SET/            YOLO-layout sets with `train` and `val` splits
    fruit/SPLIT/CLASS/     one fruit a picture, with its box in `fruit/SPLIT/index.csv`
    backgrounds/           pictures with no fruit
"""

import argparse
import csv
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

Box = tuple[float, float, float, float]
RED, GREEN = 0, 1
# Neighbouring files often show the same fruit, so they go to the same split.
BLOCK, BLOCKS_PER_VALIDATION_BLOCK = 12, 7
LARGEST_FRUIT_PX, SMALLEST_VINE_FRUIT_PX, BACKGROUND_PX = 200, 52, 160
RIG_CLASSES = {
    "intact": "intact/rig",
    "unripe": "intact/rig-unripe",
    "cracked": "cracked",
    "other-defect": "other-defect",
}


@dataclass
class Photo:
    path: Path
    split: str
    fruit: list[tuple[int, Box]]

    # Tells apart the copies of one photo.
    copy: str = ""
    repaint: Callable[[Image.Image], Image.Image] = lambda picture: picture

    def open(self) -> Image.Image:
        return self.repaint(Image.open(self.path).convert("RGB"))


def in_other_colour(photo: Photo, copy: int, chance: random.Random) -> Photo:
    """A green fruit made ripe, or a ripe one green. Each single-fruit set shows only one colour, so
    without these the detector tells the colour from the backdrop."""
    ((colour, box),) = photo.fruit
    hue = chance.choice([chance.uniform(-4, 14), chance.uniform(0, 36)]) if colour == GREEN else chance.uniform(68, 100)
    richer = chance.uniform(1.0, 1.4) if colour == GREEN else chance.uniform(0.7, 1.0)
    brighter = chance.uniform(1.0, 1.7) if colour == GREEN else chance.uniform(0.6, 0.9)

    def repaint(picture: Image.Image) -> Image.Image:
        _, saturation, value = np.asarray(picture.convert("HSV"), np.float32).transpose(2, 0, 1)
        in_box = np.zeros_like(value)
        x0, y0, x1, y1 = map(round, box)
        in_box[max(0, y0 - 2) : y1 + 2, max(0, x0 - 2) : x1 + 2] = 255
        # The backdrops are grey, and so is glare.
        on_skin = in_box * np.clip((saturation - 45) / 35, 0, 1)
        channels = [np.full_like(value, hue % 360 / 360 * 255), saturation * richer, value * brighter]
        painted = Image.merge("HSV", [Image.fromarray(plane.clip(0, 255).astype(np.uint8)) for plane in channels])
        return Image.composite(painted.convert("RGB"), picture, Image.fromarray(on_skin.astype(np.uint8)))

    return Photo(photo.path, photo.split, [(RED + GREEN - colour, box)], f"-{copy}", repaint)


def in_blocks(folder: Path) -> Iterator[tuple[Path, str]]:
    paths = sorted(folder.glob("*.jpg"))
    if not paths:
        raise SystemExit(f"{folder} holds no photos: see docs/training.md for the layout")
    return with_splits(paths)


def with_splits(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    block = min(BLOCK, max(1, len(paths) // (2 * BLOCKS_PER_VALIDATION_BLOCK)))
    for index, path in enumerate(paths):
        yield path, "val" if index // block % BLOCKS_PER_VALIDATION_BLOCK == 3 else "train"


def yolo_photos(root: Path) -> Iterator[Photo]:
    for path, split in in_blocks(root / "images/train"):
        width, height = Image.open(path).size
        fruit = []
        for line in (root / "labels/train" / f"{path.stem}.txt").read_text().splitlines():
            colour, x, y, w, h = map(float, line.split())
            fruit.append(
                (int(colour), ((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height))
            )
        yield Photo(path, split, fruit)


def indexed_photos(root: Path, folder: str, colour: int) -> Iterator[Photo]:
    with (root / "index.csv").open() as index:
        rows = {row["file"]: row for row in csv.DictReader(index)}
    for path, split in in_blocks(root / "train" / folder):
        x0, y0, x1, y1 = (float(rows[f"train/{folder}/{path.name}"][edge]) for edge in ("x0", "y0", "x1", "y1"))
        yield Photo(path, split, [(colour, (x0, y0, x1, y1))])


def photos_on_white(folder: Path) -> Iterator[Photo]:
    for path, split in in_blocks(folder):
        coloured = np.ptp(np.asarray(Image.open(path).convert("RGB")), axis=2) > 40
        rows, columns = np.flatnonzero(coloured.sum(1) > 8), np.flatnonzero(coloured.sum(0) > 8)
        yield Photo(path, split, [(RED, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))])


def save(picture: Image.Image, path: Path, scale: float = 1.0, quality: int = 88) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    size = (round(picture.width * scale), round(picture.height * scale))
    picture.resize(size, Image.Resampling.LANCZOS).save(path, quality=quality, method=2)


def write_scene(photo: Photo, root: Path, longest_px: int) -> None:
    picture, name = photo.open(), f"{photo.path.parent.name}-{photo.path.stem}{photo.copy}"
    save(picture, root / "images" / photo.split / f"{name}.webp", min(1.0, longest_px / max(picture.size)), 80)
    labels = root / "labels" / photo.split / f"{name}.txt"
    labels.parent.mkdir(parents=True, exist_ok=True)
    with labels.open("w") as lines:
        for colour, (x0, y0, x1, y1) in photo.fruit:
            shares = np.array([[(x0 + x1) / 2, (y0 + y1) / 2], [x1 - x0, y1 - y0]]) / picture.size
            print(colour, *(f"{share:.5f}" for share in shares.flat), file=lines)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames:\n  0: red\n  1: green\n")


def write_fruit(photo: Photo, box: Box, root: Path, name: str) -> None:
    picture = photo.open()
    x0, y0, x1, y1 = box
    longest = max(x1 - x0, y1 - y0)
    margin, scale = 0.22 * longest, min(1.0, LARGEST_FRUIT_PX / longest)
    left, top = int(max(0, x0 - margin)), int(max(0, y0 - margin))
    patch = picture.crop((left, top, int(min(picture.width, x1 + margin)), int(min(picture.height, y1 + margin))))
    save(patch, root / photo.split / name, scale)
    with (root / photo.split / "index.csv").open("a") as index:
        if index.tell() == 0:
            index.write("file,x0,y0,x1,y1\n")
        edges = (x0 - left, y0 - top, x1 - left, y1 - top)
        index.write(",".join([name, *(f"{edge * scale:.1f}" for edge in edges)]) + "\n")


def write_background(photo: Photo, root: Path, chance: random.Random) -> None:
    picture = photo.open()
    for _ in range(30):
        x, y = (chance.randrange(length - BACKGROUND_PX) for length in picture.size)
        right, bottom = x + BACKGROUND_PX, y + BACKGROUND_PX
        if all(x1 + 8 < x or x0 - 8 > right or y1 + 8 < y or y0 - 8 > bottom for _, (x0, y0, x1, y1) in photo.fruit):
            return save(picture.crop((x, y, right, bottom)), root / f"{chance.getrandbits(32):08x}.webp", quality=80)


def is_whole_and_large(box: Box, photo: Photo) -> bool:
    x0, y0, x1, y1 = box
    width, height = Image.open(photo.path).size
    shortest, longest = sorted((x1 - x0, y1 - y0))
    inside = x0 > 2 and y0 > 2 and x1 < width - 2 and y1 < height - 2
    return inside and shortest >= SMALLEST_VINE_FRUIT_PX and longest < 1.4 * shortest


def prepare(data: Path, out: Path) -> None:
    chance, colours, fruit = random.Random(0), random.Random(1), out / "fruit"

    def add(photos: Iterator[Photo], folder: str, scenes: str | None = None, every: int = 1) -> None:
        for index, photo in enumerate(tqdm(list(photos), folder, disable=None)):
            write_fruit(photo, photo.fruit[0][1], fruit, f"{folder}/{photo.path.stem}.webp")
            if scenes and index % every == 0:
                write_scene(photo, out / "photos" / scenes, 384)
                if index % (6 * every) == 0 and photo.split == "train":
                    write_background(photo, out / "backgrounds", chance)

    for published, folder in RIG_CLASSES.items():
        add(indexed_photos(data / "rig", published, RED), folder, "single", every=4 if published == "intact" else 2)
    add(indexed_photos(data / "booth", "green", GREEN), "green/booth", "single")
    for photo in indexed_photos(data / "booth", "green", GREEN):
        for copy in range(4):
            write_scene(in_other_colour(photo, copy, colours), out / "photos/recoloured", 384)
    for photo in list(indexed_photos(data / "rig", "intact", RED))[::7]:
        write_scene(in_other_colour(photo, 0, colours), out / "photos/recoloured", 384)
    add(indexed_photos(data / "calyx", "intact", RED), "intact/calyx")
    add(photos_on_white(data / "cutouts/train/intact"), "intact/cutouts")
    for name, backgrounds_a_photo in (("greenhouse", 0.25), ("plants", 1.0)):
        for photo in tqdm(list(yolo_photos(data / name)), name, disable=None):
            write_scene(photo, out / "photos" / name, 896)
            if photo.split == "train" and chance.random() < backgrounds_a_photo:
                write_background(photo, out / "backgrounds", chance)
            for index, (colour, box) in enumerate(photo.fruit):
                # Nobody checked these for cracks, but on a tended vine they are rare.
                if is_whole_and_large(box, photo) and (colour == RED or chance.random() < 0.3):
                    folder = "intact/vine" if colour == RED else "green/vine"
                    write_fruit(photo, box, fruit, f"{folder}/{name}-{photo.path.stem}-{index}.webp")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds rig/, booth/, calyx/ and the rest")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists: name a new folder")
    prepare(arguments.data, arguments.out)


if __name__ == "__main__":
    main()
