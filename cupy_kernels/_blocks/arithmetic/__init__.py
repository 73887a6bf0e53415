"""Elementwise formulas of broadcast arrays and numbers, with their slopes."""
