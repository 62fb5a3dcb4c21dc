#!/bin/sh
# eval's mAP against pycocotools, and users' detectors against Ultralytics, which is AGPL and only ever a peer.
set -eu
# Their own environment, which borrows PyTorch from the training one.
peers=$CI_CACHE/peers
site() { "$1" -c 'import site; print(site.getsitepackages()[0])'; }
"$PYTHON" -m venv "$peers"
site "$PYTHON" >"$(site "$peers/bin/python")/training.pth"
"$peers/bin/pip" install --quiet pycocotools==2.0.11 ultralytics-opencv-headless==8.4.190 onnxslim==0.1.99
"$peers/bin/python" -m mypy --config-file scripts/pyproject.toml --follow-untyped-imports \
    --allow-untyped-calls scripts/checks

export PYTHONPATH="$PWD/scripts" YOLO_OFFLINE=true YOLO_AUTOINSTALL=false YOLO_VERBOSE=false YOLO_CONFIG_DIR="$peers"
"$peers/bin/python" -m checks.users_detectors
"$peers/bin/python" -m checks.map_agrees
