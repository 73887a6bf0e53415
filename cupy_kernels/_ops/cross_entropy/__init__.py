"""Losses of logits: softmax or sigmoid, and negative log-likelihood, in one."""
