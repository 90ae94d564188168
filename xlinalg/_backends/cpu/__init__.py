"""LAPACK, with a stack spread over the cores."""
