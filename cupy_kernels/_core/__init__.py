"""What every operator shares: its declaration, its arguments, `vjp` and graphs."""
