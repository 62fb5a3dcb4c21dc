"""Holds culler's answers against other programs'. `.ci/checks` runs these."""
