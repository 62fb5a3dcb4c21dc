"""The mAP of `culler eval` must be what pycocotools makes of the boxes of `culler inspect`."""

import contextlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .binary import culler

CLASSES = ("red", "green")
LIMIT = 0.005


def coco_maps(photos: list[Any]) -> dict[str, float]:
    truths: list[dict[str, Any]] = []
    found = []
    for image_id, photo in enumerate(photos):
        path = Path(photo["image"])
        for line in (path.parents[2] / "labels" / path.parent.name / f"{path.stem}.txt").read_text().splitlines():
            category, *shares = map(float, line.split())
            x, y, width, height = np.multiply(shares, [photo["width"], photo["height"]] * 2)
            place = {"bbox": [x - width / 2, y - height / 2, width, height], "area": width * height, "iscrowd": 0}
            truths.append({"id": len(truths) + 1, "image_id": image_id, "category_id": int(category), **place})
        for fruit in photo["fruit"]:
            x0, y0, x1, y1 = fruit["box"]
            guess = {"bbox": [x0, y0, x1 - x0, y1 - y0], "score": fruit["confidence"]}
            found.append({"image_id": image_id, "category_id": CLASSES.index(fruit["class"]), **guess})
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        images, categories = ([{"id": nth} for nth in range(len(items))] for items in (photos, CLASSES))
        coco.dataset = {"info": {}, "images": images, "categories": categories, "annotations": truths}
        coco.createIndex()
        scorer = COCOeval(coco, coco.loadRes(found), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return {"map50_95": scorer.stats[0], "map50": scorer.stats[1]}


def main() -> None:
    # Crowded pictures of small fruit, and roomy ones. Agreement needs no unseen photographs.
    for name in ("plants", "greenhouse"):
        folder = Path(os.environ["CULLER_DATA"], name)
        (ours,) = culler("eval", folder, "--split", "train")
        for key, theirs in coco_maps(culler("inspect", folder / "images/train", detector__confidence=0.001)).items():
            print(f"{name} {key}: {ours[key]:.5f}, and {theirs:.5f} by pycocotools")
            assert abs(ours[key] - theirs) <= LIMIT
            assert theirs > 10 * LIMIT, "the detector finds too little for agreement to mean anything"


if __name__ == "__main__":
    main()
