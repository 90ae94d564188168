"""Functions of general matrices that need no eigenvectors: `sqrtm`, `logm` and `expm`."""
