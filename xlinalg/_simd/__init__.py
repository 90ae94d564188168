"""The CPU kernels, compiled once for each width of vector. Any of the builds may be missing."""
