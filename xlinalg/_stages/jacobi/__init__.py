"""Jacobi's method, for other kernels to include."""
