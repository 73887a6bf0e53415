"""The GPU backend: picks kernels from the problem and the device, and launches them."""
