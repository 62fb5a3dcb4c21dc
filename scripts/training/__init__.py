"""Trains and exports culler's two networks. See docs/training.md."""
