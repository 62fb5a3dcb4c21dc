"""Copies a YOLO-layout set's training photos into a new set, with a seventh of them set aside as `val`."""

import argparse
import shutil
from pathlib import Path

import yaml

from .pictures import list_pictures
from .prepare import BLOCKS_PER_VALIDATION_BLOCK, with_splits
from .scenes import class_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="the folder that holds data.yaml and images/train")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    arguments = parser.parse_args()
    names, photos = class_names(arguments.set), arguments.set / "images/train"
    paths = list_pictures(photos)
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists: name a new folder")
    if len(paths) < BLOCKS_PER_VALIDATION_BLOCK:
        parser.error(f"{photos} holds {len(paths)} pictures: it takes at least {BLOCKS_PER_VALIDATION_BLOCK}")
    for path, split in with_splits(paths):
        name = path.relative_to(photos)
        for kind, file in (("images", name), ("labels", name.with_suffix(".txt"))):
            source, copy = arguments.set / kind / "train" / file, arguments.out / kind / split / file
            if source.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
    description = {"train": "images/train", "val": "images/val", "names": names}
    (arguments.out / "data.yaml").write_text(yaml.safe_dump(description))


if __name__ == "__main__":
    main()
