"""Runnable examples. From a checkout: `python -m examples.<name>`."""
