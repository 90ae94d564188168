"""Solvers for GPUs. Importing these modules loads no CuPy: a `Gpu` brings it along."""
