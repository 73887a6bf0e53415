"""Whole networks on the public API. Each has `shapes`, of its parameters, and `loss`."""
