"""Runs the binary that $CULLER names."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

BACKENDS = ("builtin", "onnxruntime")


def culler(*words: str | Path, **settings: object) -> list[Any]:
    """Its JSON, a value a line. `detector__confidence=0.1` sets `detector.confidence`."""
    overrides = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    done = subprocess.run([os.environ["CULLER"], *words, "--json", *overrides], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def box_gap_px(a: Any, b: Any) -> float:
    return max(abs(float(one) - float(other)) for one, other in zip(a, b, strict=True))
