"""Taking rows by their indices, and combining the rows that have one index."""
