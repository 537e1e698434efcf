"""numba kernels as machine code: a child process compiles them once, and they run through ctypes without numba."""
