"""Reverse-mode gradients of whole functions."""
