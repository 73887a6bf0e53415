"""The AdamW optimiser."""
