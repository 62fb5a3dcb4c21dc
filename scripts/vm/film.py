"""Runs in the VM: films an endless belt into a v4l2loopback device. The belt is a file of RGB rows, shown in a loop."""

import fcntl
import itertools
import struct
import sys
import time

WIDTH, HEIGHT, FPS, ROWS_A_SECOND = 128, 192, 3, 24
VIDIOC_S_FMT, VIDEO_OUTPUT, FIELD_NONE = 0xC0D05605, 2, 1


def film(belt: bytes, device: str) -> None:
    row, frame = WIDTH * 3, WIDTH * 3 * HEIGHT
    with open(device, "r+b", buffering=0) as camera:
        layout = struct.pack("I4xII4sIII176x", VIDEO_OUTPUT, WIDTH, HEIGHT, b"RGB3", FIELD_NONE, row, frame)
        fcntl.ioctl(camera, VIDIOC_S_FMT, layout)
        for index in itertools.count():
            start = int(time.monotonic() * ROWS_A_SECOND) * row % len(belt)
            picture = bytearray((belt * 3)[start : start + frame])
            # A sensor never gives the same frame twice.
            picture[0] ^= index % 8
            camera.write(picture)
            time.sleep(1 / FPS)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        film(file.read(), sys.argv[2])
