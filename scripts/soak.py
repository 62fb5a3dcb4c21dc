#!/usr/bin/env python3
"""Runs the whole service on the virtual conveyor, and fails if its memory, descriptors or threads grow."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

FULL_RATE = ["--lanes", "4", "--rate", "32", "--speed", "1000", "--protocol", "pulse", "--set", "camera.fps=60"]
# How far the last quarter may lie above the second. The first is warm-up.
ALLOWED = {"memory MiB": 4.0, "descriptors": 1.0, "threads": 1.0}


def measure(pid: int) -> dict[str, float]:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    memory = int(status["VmRSS"].split()[0]) / 1024
    return {"memory MiB": memory, "descriptors": descriptors, "threads": int(status["Threads"])}


def watch(console: str) -> None:
    """Asks for what a fleet's monitoring and an open page would."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for page in ("metrics", "api/status", "api/picture"):
        with direct.open(console + page, timeout=30) as answer:
            answer.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other options go to `culler demo`.")
    parser.add_argument("--binary", default="target/release/culler")
    parser.add_argument("--minutes", type=float, default=30)
    args, options = parser.parse_known_args()
    command = [args.binary, "demo", "--json", "--minutes", str(args.minutes), "--set", "console.listen=127.0.0.1:0"]
    samples = []
    with tempfile.NamedTemporaryFile("r") as log:
        with subprocess.Popen(command + (options or FULL_RATE), stdout=subprocess.PIPE, stderr=log) as demo:
            try:
                while not (console := re.search(r"http://127\.0\.0\.1:\d+/", Path(log.name).read_text())):
                    if demo.poll() is not None:
                        sys.exit(Path(log.name).read_text())
                    time.sleep(0.2)
                started = time.monotonic()
                while (elapsed_s := time.monotonic() - started) < args.minutes * 60 - 3:
                    watch(console[0])
                    samples.append(measure(demo.pid))
                    if len(samples) % 60 == 0:
                        print(f"at {elapsed_s:.0f} s: {describe(samples[-1])}", flush=True)
                    time.sleep(1)
                outcome = demo.communicate()[0]
            finally:
                demo.terminate()
        if demo.returncode:
            sys.exit(Path(log.name).read_text())

    daemon = json.loads(outcome)["daemon"]
    print(f"{daemon['ledger']['fruit']} fruit in {daemon['frames']['captured']} frames")
    quarter = len(samples) // 4
    early, late = (
        {name: statistics.median(sample[name] for sample in part) for name in ALLOWED}
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"second quarter: {describe(early)}\nlast quarter:   {describe(late)}")
    if grown := [name for name in ALLOWED if late[name] - early[name] > ALLOWED[name]]:
        sys.exit(f"not flat: {', '.join(grown)}")


def describe(sample: dict[str, float]) -> str:
    return ", ".join(f"{round(amount, 1):g} {name}" for name, amount in sample.items())


if __name__ == "__main__":
    main()
