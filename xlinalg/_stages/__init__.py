"""The steps that several decompositions share, each launcher beside its kernels."""
