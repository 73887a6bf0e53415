"""Dropout and alpha dropout."""
