"""Softmax and negative log-likelihood in one."""
