"""Real Ultralytics exports, with random weights, must give the boxes that Ultralytics itself reads from them."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from ultralytics.models.yolo.model import YOLO

from .binary import BACKENDS, box_gap_px, culler

INPUT_PX = 320
# As wide as the input, so that it is padded but not scaled: a random network magnifies any difference of filter.
PHOTO = np.random.default_rng(1).integers(0, 256, (200, INPUT_PX, 3), dtype=np.uint8)
NAMES = {0: "grower's green", 1: "red"}
COMPARED = 10
EXPORTS: list[tuple[str, dict[str, Any]]] = [
    ("yolov5n", {}),
    ("yolov8n", {}),
    ("yolov8n", {"dynamic": True}),
    ("yolo11n", {}),
    ("yolo11n", {"dynamic": True}),
    ("yolo11n", {"batch": 2}),
    ("yolo26n", {}),
    ("yolo26n", {"nms": False}),
    ("yolo26n", {"nms": False, "dynamic": True}),
]


def export(architecture: str, options: dict[str, Any]) -> str:
    torch.manual_seed(1)
    yolo: Any = YOLO(f"{architecture}.yaml")
    network = type(yolo.model)(f"{architecture}.yaml", nc=len(NAMES), verbose=False)
    network.names, network.task, network.args = NAMES, yolo.task, yolo.model.args
    yolo.model = network
    # Untrained, the signal dies out and every box ties. One pass sets the batch norms so that it does not.
    for norm in (layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.rand(2, 3, INPUT_PX, INPUT_PX).round())
    return str(yolo.export(format="onnx", imgsz=INPUT_PX, **options))


def compare(model: str, batch: int) -> None:
    # Neither side suppresses: with random weights that would hang on near ties.
    peer: Any = YOLO(model, task="detect")
    boxes = peer.predict(["photo.png"] * batch, conf=0.001, iou=1.0, imgsz=INPUT_PX)[0].boxes
    theirs = [row for row in boxes.data.tolist() if (row[2] - row[0]) * (row[3] - row[1]) >= 1]
    assert len(theirs) >= COMPARED and theirs[0][4] > theirs[COMPARED - 1][4] * 1.001, theirs[:COMPARED]
    for backend in BACKENDS:
        settings = {"detector__model": model, "detector__input_px": INPUT_PX, "engine__backend": backend}
        (report,) = culler(
            "inspect",
            "photo.png",
            **settings,
            detector__confidence=max(0.001, theirs[COMPARED - 1][4] * 0.9),
            detector__overlap=1,
        )
        for fruit in report["fruit"][:COMPARED]:
            alike = (row for row in theirs if NAMES[int(row[5])] == fruit["class"])
            twin = min(alike, key=lambda row: box_gap_px(row[:4], fruit["box"]))
            assert box_gap_px(twin[:4], fruit["box"]) < 0.2, (backend, fruit, twin)
            assert (fruit["verdict"] is not None) == (fruit["class"] == "red")
        ours = [fruit["confidence"] for fruit in report["fruit"][:COMPARED]]
        np.testing.assert_allclose(ours, [row[4] for row in theirs[:COMPARED]], rtol=0.002)


def main() -> None:
    Image.fromarray(PHOTO).save("photo.png")
    for architecture, options in EXPORTS:
        compare(export(architecture, options), options.get("batch", 1))
        print(f"{architecture} {options}: the same boxes on {' and '.join(BACKENDS)}", flush=True)
    words = [os.environ["CULLER"], "inspect", "photo.png", f"--set=detector.model={export('yolo11n-seg', {})}"]
    refusal = subprocess.run(words, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1 and "[1, 38, 2100]" in refusal.stderr, refusal
    print("a segmentation model is refused with its shape")


if __name__ == "__main__":
    os.environ["CULLER"] = str(Path(os.environ["CULLER"]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
