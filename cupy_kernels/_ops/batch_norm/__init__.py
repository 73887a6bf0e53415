"""Batch normalisation (Ioffe and Szegedy, 2015)."""
