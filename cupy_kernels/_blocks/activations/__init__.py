"""Activation functions, on their own and fused into other operators."""
