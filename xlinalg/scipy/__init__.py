"""SciPy's interface to xlinalg's solvers: ``from xlinalg.scipy import linalg``."""
