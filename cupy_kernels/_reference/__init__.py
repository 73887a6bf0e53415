"""The NumPy backend: what NumPy input runs, and what the kernels are tested against."""
