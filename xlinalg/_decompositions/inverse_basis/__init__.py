"""The inverse of a basis of eigenvectors, for `funm`. It fails where they are too dependent."""
