"""The Hermitian eigenproblem: `eigh` and `eigvalsh`."""
