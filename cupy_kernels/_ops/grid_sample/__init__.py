"""Sampling images at the points of a grid."""
