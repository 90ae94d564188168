"""One function for a list of matrices or stacks of differing shapes."""
