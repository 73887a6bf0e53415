"""Complex exp, log and powers."""
