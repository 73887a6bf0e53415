"""What the families build their backends from."""
