"""The public functions: documentation and checks, then one call to a backend."""
