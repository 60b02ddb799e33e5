"""Experiments: tuning, comparing, and the paper's whole study."""
