"""Padding and cropping."""
