#!/usr/bin/env python3
"""Installs the Debian package in a VM with real systemd and V4L2 drivers, and breaks things. Needs root and Pillow."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import scenarios
from film import WIDTH
from machine import Machine
from PIL import Image, ImageDraw

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
FRUIT_PX, SPACING_PX = 60, 150


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout


def belt(binary: Path, scenes: Path) -> bytes:
    """One drawn tomato on a stretch of blue belt."""
    output(binary, "synth", "--count", "12", "--out", scenes)
    photos = map(json.loads, output(binary, "inspect", "--json", scenes).splitlines())
    red = [(photo["image"], fruit) for photo in photos for fruit in photo["fruit"] if fruit["class"] == "red"]
    path, fruit = max(red, key=lambda found: found[1]["confidence"])
    tomato = Image.open(path).crop(fruit["box"]).resize((FRUIT_PX, FRUIT_PX))
    outline = Image.new("L", tomato.size)
    ImageDraw.Draw(outline).ellipse((0, 0, FRUIT_PX - 1, FRUIT_PX - 1), fill=255)
    stretch = Image.new("RGB", (WIDTH, SPACING_PX), (46, 78, 115))
    stretch.paste(tomato, ((WIDTH - FRUIT_PX) // 2, 0), outline)
    return stretch.tobytes()


def pack(binary: Path | None, folder: Path) -> Path:
    """Gathers all that the VM needs from this checkout."""
    payload = folder / "payload"
    payload.mkdir()
    messages = output("cargo", "test", "--locked", "--test", "cli", "--no-run", "--message-format=json").splitlines()
    built = {it["target"]["name"]: it["executable"] for it in map(json.loads, messages) if it.get("executable")}
    output("strip", "-o", payload / "tests", built["cli"])
    binary = binary or Path(built["culler"])
    for revision in ("1", "2"):
        output(ROOT / "packaging/build-deb", "--binary", binary, "--revision", revision, "--out", payload)
    (payload / "belt.rgb").write_bytes(belt(binary, folder / "scenes"))
    for name in ("film.py", "line.toml"):
        shutil.copy(HERE / name, payload)
    return payload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=lambda path: Path(path).resolve(), help="instead of the dev build")
    parser.add_argument("--quick", action="store_true", help="only the camera drivers and the package")
    args = parser.parse_args()
    image = Path(os.environ.get("CI_CACHE", ROOT / "target")).resolve() / "vm"
    subprocess.run([HERE / "build-image", image], check=True)
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(image, Path(folder), pack(args.binary, Path(folder)))
        try:
            machine.power_on()
            for scenario in scenarios.QUICK if args.quick else scenarios.ALL:
                started = time.monotonic()
                scenario(machine)
                print(f"ok in {time.monotonic() - started:3.0f} s: {scenario.__name__.replace('_', ' ')}", flush=True)
        except AssertionError:
            print(machine.attempt("journalctl --no-pager -n 60")[1])
            raise
        finally:
            machine.cut_power()


if __name__ == "__main__":
    main()
