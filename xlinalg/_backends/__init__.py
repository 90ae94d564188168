"""The means to solve: LAPACK and threads on the host, and compilers and streams on a GPU."""
