"""A folder for each family of operators."""
