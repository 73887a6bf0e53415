"""How arrays continue past their ends: padding, its adjoint, and the modes of both."""
