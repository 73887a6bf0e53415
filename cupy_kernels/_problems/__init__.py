"""Validated, immutable descriptions of a call, shared by both backends and both passes."""
