#!/usr/bin/env python3
"""Measures what ten viewers and one stalled client add to the daemon's p99 latency.

Runs the demo with and without them, in turns. Exits with 1 if the median p99 rises by 10% or more, or if a
picture was encoded for nobody. Needs only Python.
"""

import argparse
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

VIEWERS = 10
MOST_RISE = 0.10
STATUS_EVERY_S = 0.4

Address = tuple[str, int]


@dataclass
class Run:
    p50_ms: float
    p99_ms: float
    frames: int
    encoded: int
    delivered: int


def fetch(connection: http.client.HTTPConnection, path: str) -> tuple[http.client.HTTPResponse, bytes]:
    connection.request("GET", path)
    response = connection.getresponse()
    return response, response.read()


def view(address: Address, done: threading.Event, delivered: list[str]) -> None:
    """Asks what the live page asks."""
    connection, seen, status_at = http.client.HTTPConnection(*address, timeout=10), "0", 0.0
    while not done.is_set():
        try:
            if time.monotonic() > status_at:
                status_at = time.monotonic() + STATUS_EVERY_S
                fetch(connection, "/api/status")
            if number := fetch(connection, f"/api/picture?after={seen}")[0].getheader("x-picture"):
                delivered.append(seen := number)
        except (OSError, http.client.HTTPException):
            connection.close()
            done.wait(0.1)


def stall(address: Address, done: threading.Event) -> None:
    """Asks for more pictures than its buffers hold, and reads none."""
    while not done.is_set():
        with suppress(OSError), socket.create_connection(address) as client:
            client.sendall(b"GET /api/picture HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)
            done.wait(60)


def count_encoded(address: Address, done: threading.Event, counts: list[int]) -> None:
    while not done.wait(2):
        with suppress(OSError, http.client.HTTPException):
            metrics = fetch(http.client.HTTPConnection(*address, timeout=10), "/metrics")[1]
            counts.extend(map(int, re.findall(rb"^culler_console_previews_total (\d+)", metrics, re.MULTILINE)))


def measure(command: list[str], is_watched: bool) -> Run:
    demo = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert demo.stderr
    found = next(filter(None, (re.search(r"http://(.+):(\d+)/", line) for line in demo.stderr)), None)
    if not found:
        sys.exit(f"{' '.join(command)} served no console")
    address, done = (found[1], int(found[2])), threading.Event()
    delivered: list[str] = []
    counts: list[int] = []

    def attend() -> None:
        # Real viewers bring their own processors. The threads below inherit this.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        threading.Thread(target=count_encoded, args=(address, done, counts), daemon=True).start()
        if is_watched:
            threading.Thread(target=stall, args=(address, done), daemon=True).start()
            for _ in range(VIEWERS):
                threading.Thread(target=view, args=(address, done, delivered), daemon=True).start()

    threading.Thread(target=attend).start()
    daemon = json.loads(demo.communicate()[0])["daemon"]
    done.set()
    total, frames = daemon["latency_ms"]["total"], daemon["frames"]
    return Run(total["p50"], total["p99"], frames["captured"] - frames["skipped"], max(counts), len(delivered))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--culler", default=os.environ.get("CULLER", "target/release/culler"))
    parser.add_argument("--rounds", type=int, default=5, help="runs of each kind")
    parser.add_argument("--count", type=int, default=300, help="fruit in each run")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="passed to culler")
    args = parser.parse_args()
    settings = [f"--set={setting}" for setting in ["console.listen=127.0.0.1:0", *args.set]]
    command = [args.culler, "demo", "--json", f"--count={args.count}", *settings]

    runs: dict[bool, list[Run]] = {False: [], True: []}
    print("viewers  p50 ms  p99 ms  frames  encoded  delivered")
    for turn in range(args.rounds):
        for is_watched in (turn % 2 == 1, turn % 2 == 0):
            runs[is_watched].append(run := measure(command, is_watched))
            figures = f"{run.p50_ms:7.1f} {run.p99_ms:7.1f} {run.frames:7} {run.encoded:8} {run.delivered:10}"
            print(f"{VIEWERS * is_watched:7} {figures}", flush=True)

    alone, watched = (statistics.median(run.p99_ms for run in runs[is_watched]) for is_watched in (False, True))
    unseen = sum(run.encoded for run in runs[False])
    print(f"Median p99: {alone:.1f} ms alone, {watched:.1f} ms watched, {watched / alone - 1:+.1%}.")
    print(f"Pictures encoded with no viewer: {unseen}.")
    were_served = all(run.delivered >= VIEWERS for run in runs[True])
    if not were_served:
        print("The viewers got next to no pictures, so this proves nothing: run it on a quiet machine.")
    return int(watched / alone - 1 >= MOST_RISE or unseen > 0 or not were_served)


if __name__ == "__main__":
    sys.exit(main())
