#!/bin/sh
# Both CPU engines give the same answers on real photographs.
PYTHONPATH=scripts exec "$PYTHON" -m checks.engines_agree
