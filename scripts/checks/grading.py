"""Enrols other classes from `rig/train`, measures them on `rig/test`, and prints the figures of docs/grading.md.

A target that is met must stay met. One that is not is shown as short, and must get no worse.
"""

import csv
import os
import random
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from .accuracy import Figure, judge, rate
from .binary import culler

Row = dict[str, str]
HEADS = ("centres", "knn", "svm", "forest")
TASKS: list[tuple[str, Callable[[Row], str], float]] = [
    ("ripe/unripe/reject", lambda row: row["published_class"], 0.9667),
    ("healthy/reject", lambda row: "reject" if row["published_class"] == "reject" else "healthy", 0.975),
]
DRAWS, EXAMPLES = 10, 20
# What is reached instead, less a few photographs for rounding on other CPUs. Remove a line once its target is met.
SHORT_OF_TARGET = {
    "ripe/unripe/reject, centres": 0.59,
    "ripe/unripe/reject, knn": 0.62,
    "ripe/unripe/reject, svm": 0.63,
    "ripe/unripe/reject, forest": 0.62,
    "healthy/reject, centres": 0.62,
    "healthy/reject, knn": 0.65,
    "healthy/reject, svm": 0.67,
    "healthy/reject, forest": 0.64,
    "twenty photos a class": 0.66,
}


def folder_of(row: Row) -> str:
    return Path(row["file"]).parent.name


def figures(rig: Path, work: Path) -> Iterator[Figure]:
    # The detector runs once: a saved crop is graded exactly as its fruit would be.
    culler("inspect", rig, "--crops", work / "crops", classifier__judges="red,green")
    with (rig / "index.csv").open() as index:
        rows = list(csv.DictReader(index))
    train, test = ([row for row in rows if row["file"].startswith(split)] for split in ("train/", "test/"))

    def sort(chosen: Iterable[Row], class_of: Callable[[Row], str]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=work))
        for row in chosen:
            crop = work / "crops" / Path(row["file"]).with_suffix(".1.crop.png")
            if not crop.exists():
                raise SystemExit(f"no fruit was found in {row['file']}")
            (folder / class_of(row)).mkdir(exist_ok=True)
            (folder / class_of(row) / crop.name).hardlink_to(crop)
        return folder

    def measure(examples: Path, head: str, unseen: Path) -> Any:
        culler("enrol", examples, "--head", head, "--no-crops", "--out", work / "references.json")
        return culler("eval", unseen, classifier__references=work / "references.json")[0]

    for task, class_of, target in TASKS:
        examples, unseen = sort(train, class_of), sort(test, class_of)
        for head in HEADS:
            report = measure(examples, head, unseen)
            figure = rate(f"{task}, {head}", report["accuracy"], target)
            figure.text += f", balanced {report['balanced_accuracy']:.1%}"
            yield figure

    pair = ("other-defect", "intact")
    unseen, chance, results = sort((row for row in test if folder_of(row) in pair), folder_of), random.Random(0), []
    for _ in range(DRAWS):
        drawn = [chance.sample([row for row in train if folder_of(row) == name], EXAMPLES) for name in pair]
        results.append(measure(sort(drawn[0] + drawn[1], folder_of), "centres", unseen)["balanced_accuracy"])
    mean = statistics.mean(results)
    yield Figure("twenty photos a class", mean, f"{mean:.1%} (draws: {min(results):.1%} to {max(results):.1%})", 0.9)


def area(x0: float, y0: float, x1: float, y1: float) -> float:
    return max(0, x1 - x0) * max(0, y1 - y0)


def plain_mode(photos: Path) -> Figure:
    with (photos / "index.csv").open() as index:
        boxes = {row["file"]: [float(row[edge]) for edge in ("x0", "y0", "x1", "y1")] for row in csv.DictReader(index)}
    reports, found, spurious = (
        culler("inspect", photos / "test", detector__method="plain", classifier__judges="[]"),
        0,
        0,
    )
    for report in reports:
        true, is_found = boxes[str(Path(report["image"]).relative_to(photos))], False
        for box in (fruit["box"] for fruit in report["fruit"]):
            shared = area(*map(max, true[:2], box[:2]), *map(min, true[2:], box[2:]))
            is_found |= shared > 0.7 * (area(*true) + area(*box) - shared)
        found, spurious = found + is_found, spurious + len(report["fruit"]) - is_found
    return Figure(
        f"{photos.name}: plain mode", found / len(reports), f"{found}/{len(reports)}, {spurious} spurious", 0.9
    )


def main() -> None:
    data = Path(os.environ["CULLER_DATA"])
    with tempfile.TemporaryDirectory() as work:
        judge(
            chain(figures(data / "rig", Path(work)), map(plain_mode, [data / "rig", data / "booth"])), SHORT_OF_TARGET
        )


if __name__ == "__main__":
    main()
