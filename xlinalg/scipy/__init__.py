"""SciPy's interface to xlinalg's solvers: ``from xlinalg.scipy import linalg``."""

from xlinalg.scipy import linalg

__all__ = ["linalg"]
