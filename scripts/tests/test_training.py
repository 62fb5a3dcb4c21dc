"""Runs the training commands as a user does, for a few steps. Needs the binary in $CULLER."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from training import crops
from training.classifier import MARGIN, triplet_loss
from training.networks import Detector, Embedder
from training.restore import read_metadata, restore
from training.scenes import NO_FRUIT, Scenes, read_labels

ENGINES = Path(__file__).parents[2] / "engines"
CPU = torch.device("cpu")


def culler(*arguments):
    return subprocess.run([os.environ["CULLER"], *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def trainer(network, *arguments):
    return [sys.executable, "-u", "-m", f"training.{network}", *map(str, arguments)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    culler("synth", "--out", folder / "scenes", "--count", 24, "--size", 96)
    culler("synth", "--out", folder / "crops", "--count", 48, "--crops")
    return folder


@pytest.mark.parametrize("name", ["detector", "classifier"])
def test_a_shipped_model_restored_answers_as_its_file(made, name):
    path = ENGINES / f"{name}.onnx"
    metadata = read_metadata(path)
    if name == "detector":
        network = Detector(2, metadata["backbone"], pretrained=False)
    else:
        network = Embedder(metadata["backbone"], int(metadata["backbone_stride"]), pretrained=False)
    samples = crops.Crops(made / "crops", CPU).take(torch.arange(32)).pictures.contiguous()
    restore(network, path, samples[1:])
    expected = onnxruntime.InferenceSession(path).run(None, {"images": samples[:1].numpy()})[0]
    np.testing.assert_allclose(network(samples[:1]).detach(), expected, rtol=1e-2, atol=1e-2)


def test_a_killed_run_resumes_and_ends_in_a_classifier_that_culler_enrols(made, tmp_path):
    out = tmp_path / "classifier.onnx"
    folders = ["--train", made / "crops", "--val", made / "crops"]
    command = trainer("classifier", *folders, "--start", ENGINES / "classifier.onnx", "--out", out)
    command += ["--steps", "20", "--batch", "16"]
    with subprocess.Popen(command) as first:
        while not out.with_suffix(".checkpoint").exists() and first.poll() is None:
            time.sleep(0.02)
        first.kill()
    assert not out.exists()
    assert "Resuming" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    settings = ["--set", f"classifier.model={out}"]
    report = json.loads(culler("enrol", made / "crops", "--out", tmp_path / "references.json", "--json", *settings))
    assert sum(report["examples"].values()) == 48


def test_a_detector_from_imagenet_weights_loads_in_culler(made, tmp_path):
    out = tmp_path / "detector.onnx"
    sets = ["--synthetic", made / "scenes", "--real", made / "scenes"]
    subprocess.run(trainer("detector", *sets, "--out", out, "--steps", 6, "--batch", 4, "--view", 96), check=True)
    line = culler("inspect", made / "scenes/images/train/0000000.jpg", "--json", "--set", f"detector.model={out}")
    assert json.loads(line)["width"] == 96


def test_another_crop_goes_from_first_labels_to_a_detector_that_culler_runs(made, tmp_path):
    first, split, out = tmp_path / "first", tmp_path / "split", tmp_path / "detector.onnx"
    culler("inspect", made / "scenes/images", "--labels", first, "--set", "detector.method=plain")
    subprocess.run(trainer("split", first, "--out", split), check=True)
    train, val = ({path.name for path in (split / "images" / name).iterdir()} for name in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (21, 3, 24)
    start = ["--start", ENGINES / "detector.onnx", "--real", split]
    subprocess.run(trainer("detector", *start, "--out", out, "--steps", 4, "--batch", 4, "--view", 96), check=True)
    settings = [f"--set=detector.model={out}", "--set=classifier.judges=fruit", "--set=detector.input_px=96"]
    lines = culler("inspect", split / "images", "--json", *settings).splitlines()
    fruit = [fruit for line in lines for fruit in json.loads(line)["fruit"]]
    assert fruit and all(one["class"] == "fruit" and one["grade"] for one in fruit)


def test_a_box_follows_its_fruit_through_every_view(tmp_path):
    picture = np.zeros((120, 200, 3), np.uint8)
    y, x = np.mgrid[:120, :200] + 0.5
    picture[((x - 120) / 30) ** 2 + ((y - 50) / 18) ** 2 < 1] = (255, 0, 0)
    for folder in ("images/train", "labels/train"):
        (tmp_path / folder).mkdir(parents=True)
    Image.fromarray(picture).save(tmp_path / "images/train/a.png")
    (tmp_path / "labels/train/a.txt").write_text(f"0 0.6 {50 / 120} 0.3 0.3\n")
    (tmp_path / "data.yaml").write_text("names: [red]\n")
    torch.manual_seed(0)
    views = Scenes(tmp_path, "train", 192, CPU).random_views(64, 0.5)
    whole = (views.classes[:, 0] != NO_FRUIT) & ((views.boxes[:, 0] > 0) & (views.boxes[:, 0] < 192)).all(1)
    assert whole.sum() > 32
    for view, box in zip(views.pictures[whole], views.boxes[whole, 0], strict=True):
        rows, columns = (view[0] - view[1] > 0.5).nonzero().T
        assert torch.allclose(
            torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float(), box, atol=2
        )


def test_triplets_take_the_closest_semi_hard_negative_or_else_the_hardest():
    torch.manual_seed(0)
    directions, classes = torch.nn.functional.normalize(torch.randn(14, 3)), torch.arange(14) % 3
    distance = torch.cdist(directions, directions).square()
    losses = []
    for anchor in range(14):
        negatives = distance[anchor, classes != classes[anchor]]
        for positive in range(anchor % 3, 14, 3):
            if positive != anchor:
                beyond = negatives[negatives > distance[anchor, positive]]
                negative = (beyond if len(beyond) else negatives).min()
                losses.append(max(0.0, float(distance[anchor, positive] - negative) + MARGIN))
    assert float(triplet_loss(directions, classes)) == pytest.approx(np.mean(losses), abs=1e-4)


def test_labels_as_windows_saves_them_are_read_and_a_bad_line_is_named(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(b"\xef\xbb\xbf1 0.5 0.5 0.25 0.25\r\n\r\n")
    assert read_labels(path, 2) == [[1, 0.5, 0.5, 0.25, 0.25]]
    path.write_text("0 0.5 0.5 0.25 0.25\n0 0,5 0,5 0,25 0,25\n")
    with pytest.raises(SystemExit, match=r"a\.txt:2"):
        read_labels(path, 2)


def test_photos_are_refused_where_crops_are_wanted(made, tmp_path):
    shutil.copytree(made / "crops", tmp_path, dirs_exist_ok=True)
    Image.new("RGB", (640, 480)).save(tmp_path / "intact/photo.jpg")
    with pytest.raises(SystemExit, match="inspect --crops"):
        crops.Crops(tmp_path, CPU)
