"""The general eigenproblem: `eig` and `eigvals`."""
