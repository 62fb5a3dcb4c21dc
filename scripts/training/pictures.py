"""Pictures from disk to the training device."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

# What culler pads its networks' inputs with.
PADDING_GREY = 114
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
CHUNK = 256


def list_pictures(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in found if not path.name.startswith("."))


def read_chunk(paths: Sequence[Path], side: int, mode: str) -> tuple[NDArray[np.uint8], list[tuple[int, int]]]:
    squares, sizes = [], []
    for path in paths:
        picture = ImageOps.exif_transpose(Image.open(path)).convert(mode)
        picture.thumbnail((side, side), Image.Resampling.BILINEAR)
        square = Image.new(mode, (side, side), (PADDING_GREY,) * len(mode))
        square.paste(picture)
        squares.append(np.atleast_3d(np.asarray(square)))
        sizes.append(picture.size)
    return np.stack(squares), sizes


def load(paths: Sequence[Path], side: int, device: torch.device, mode: str = "RGB") -> tuple[Tensor, Tensor]:
    """Bytes `[pictures, side, side, channels]`, each picture shrunk to fit and in the top left corner,
    and the width and height that each fills."""
    pixels = torch.empty((len(paths), side, side, len(mode)), dtype=torch.uint8, device=device)
    sizes: list[tuple[int, int]] = []
    chunks = [paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        decoded = workers.map(partial(read_chunk, side=side, mode=mode), chunks)
        for squares, chunk_sizes in tqdm(decoded, "reading", len(chunks), leave=False, disable=None):
            pixels[len(sizes) : len(sizes) + len(squares)] = torch.from_numpy(squares)
            sizes += chunk_sizes
    return pixels, torch.tensor(sizes, dtype=torch.float32, device=device)


def to_input(pixels: Tensor) -> Tensor:
    """Bytes `[batch, height, width, 3]` to what the networks take."""
    return pixels.permute(0, 3, 1, 2) / 255.0


def relight(pictures: Tensor, strength: float) -> Tensor:
    """Another exposure, white balance and sensor for each picture."""

    def about(spread: float, channels: int = 1) -> Tensor:
        return torch.randn(len(pictures), channels, 1, 1, device=pictures.device).clamp(-2, 2) * (spread * strength)

    grey = pictures.mean(1, keepdim=True)
    pictures = (grey + (pictures - grey) * (1 + about(0.18))) * (about(0.2) + about(0.05, 3)).exp() + about(0.03)
    noise = torch.randn_like(grey) * about(0.012)
    return (pictures + noise).clamp(1e-4, 1) ** about(0.15).exp()
