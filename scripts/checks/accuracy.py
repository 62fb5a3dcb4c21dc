"""Measures the shipped models on the test photographs, at default settings, and prints the model card's table.

A target that is met must stay met. One that is not is shown as short, and must get no worse.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .binary import culler

# Fruit on the vine is small. Chosen on validation photographs.
VINE_INPUT_PX = {"greenhouse": 640, "plants": 768}
# What the shipped models reach instead. Remove a line once its target is met.
SHORT_OF_TARGET = {
    "rig: cracked caught": 101 / 104,
    "booth: intact rejected": 9 / 256,
    "greenhouse: mAP@0.5": 0.745,
    "plants: mAP@0.5": 0.785,
}


@dataclass
class Figure:
    name: str
    value: float
    text: str
    target: float
    is_ceiling: bool = False

    def reaches(self, limit: float) -> bool:
        return self.value <= limit if self.is_ceiling else self.value >= limit


def rate(name: str, counted: Any, target: float, is_ceiling: bool = False) -> Figure:
    low, high = counted["interval"]
    text = f"{counted['count']}/{counted['of']} = {counted['rate']:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    return Figure(name, counted["rate"], text, target, is_ceiling)


def figures(data: Path) -> Iterator[Figure]:
    for name, caught, rejected in (("rig", 0.98, 0.025), ("booth", 21 / 23, 0.03)):
        (report,) = culler("eval", data / name / "test")
        yield rate(f"{name}: cracked caught", report["caught"], caught)
        yield rate(f"{name}: intact rejected", report["false_rejects"], rejected, is_ceiling=True)
        yield rate(f"{name}: found", report["found"], 0.995)
        yield rate(f"{name}: right colour", report["right_colour"], 0.97)
    for name, option, rejected in (("calyx", "--given-boxes", 0.02), ("rolling", "--sequences", 0.0)):
        (report,) = culler("eval", data / name / "test", option)
        yield rate(f"{name}: intact rejected", report["false_rejects"], rejected, is_ceiling=True)
    for name, input_px in VINE_INPUT_PX.items():
        (report,) = culler("eval", data / name, "--split", "test", detector__input_px=input_px)
        low, high = report["map50_interval"]
        yield Figure(f"{name}: mAP@0.5", report["map50"], f"{report['map50']:.3f} ({low:.3f} to {high:.3f})", 0.87)


def judge(measured: Iterator[Figure], short_of_target: dict[str, float]) -> None:
    fallen = []
    for figure in measured:
        standing = "met" if figure.reaches(figure.target) else "SHORT"
        print(f"{figure.name:28} {figure.text:36} target {figure.target:.3f}: {standing}")
        if not figure.reaches(short_of_target.get(figure.name, figure.target)):
            fallen.append(figure.name)
    if fallen:
        raise SystemExit(f"worse than the docs say: {'; '.join(fallen)}")


def main() -> None:
    judge(figures(Path(os.environ["CULLER_DATA"])), SHORT_OF_TARGET)


if __name__ == "__main__":
    main()
