"""The host's side of the GEMMs in kernels_cu/common/gemm/. See docs/gemm.md."""
