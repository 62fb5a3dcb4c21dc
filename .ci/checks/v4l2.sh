#!/bin/sh
# The V4L2 camera, on a real kernel.
exec scripts/test-v4l2.sh
