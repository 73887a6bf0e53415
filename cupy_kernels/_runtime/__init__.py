"""Loading, compiling and launching kernels. The only package that touches CuPy."""
