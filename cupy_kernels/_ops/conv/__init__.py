"""Convolution, its transpose and their gradients."""
