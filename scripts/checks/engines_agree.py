"""Both CPU engines must find the same fruit in real photographs, and score it alike."""

import os
from pathlib import Path

from .binary import BACKENDS, box_gap_px, culler

FOLDERS = ("rig/train/cracked", "booth/train", "plants/images/train")
CONFIDENCE = 0.4
LIMITS = {"box": 0.2, "confidence": 0.002, "score": 0.005}


def main() -> None:
    folders = [Path(os.environ["CULLER_DATA"], folder) for folder in FOLDERS]
    runs = [culler("inspect", *folders, engine__backend=name, detector__confidence=CONFIDENCE) for name in BACKENDS]
    worst = dict.fromkeys(LIMITS, 0.0)
    scored = 0
    for first, second in zip(*runs, strict=True):
        for ours, theirs in ((first, second), (second, first)):
            # A fruit right at the confidence may fall either way.
            for fruit in (fruit for fruit in ours["fruit"] if fruit["confidence"] > CONFIDENCE + LIMITS["confidence"]):
                twin = min(theirs["fruit"], key=lambda other: box_gap_px(fruit["box"], other["box"]))
                assert twin["class"] == fruit["class"], (ours, theirs)
                worst["box"] = max(worst["box"], box_gap_px(fruit["box"], twin["box"]))
                for key in ("confidence", "score"):
                    worst[key] = max(worst[key], abs((fruit[key] or 0) - (twin[key] or 0)))
        scored += sum(fruit["score"] is not None for fruit in first["fruit"])
    print(f"{len(runs[0])} photographs, {scored} scored fruit; the largest differences are {worst}")
    assert scored >= 100, "too few fruit were found to compare"
    assert all(worst[key] <= limit for key, limit in LIMITS.items()), f"the limits are {LIMITS}"


if __name__ == "__main__":
    main()
