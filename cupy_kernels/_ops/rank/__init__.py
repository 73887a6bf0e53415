"""Rank attention, the click-through operator of PaddlePaddle, and what goes with it."""
