"""What is built from a decomposition."""
