"""The activations. Importing a module of them makes its functions known as modes."""
