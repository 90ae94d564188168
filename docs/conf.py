"""Sphinx configuration. Building the manual also runs its notebooks."""

import os
import sys
from pathlib import Path

# The manual is about this checkout, here and in the notebooks' kernels.
ROOT = str(Path(__file__).parents[1])
sys.path.insert(0, ROOT)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ROOT, os.environ.get("PYTHONPATH")]))

import xlinalg  # noqa: E402
from xlinalg._routes import ROUTES  # noqa: E402


def routes_table() -> str:
    rows = [("route", "matrices", "runs on", "in a CUDA graph", "method"), ("---",) * 5]
    for route in ROUTES:
        place, captured = "GPU" if route.on_gpu else "host", "no" if route.waits else "yes"
        rows.append((f"`{route.name}`", route.matrices, place, captured, route.summary))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


project = "xlinalg"
release = xlinalg.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
default_role = "py:obj"

html_theme = "furo"
html_title = f"xlinalg {release}"
html_show_copyright = False

autodoc_typehints = "none"
numpydoc_show_class_members = False

myst_enable_extensions = ["dollarmath", "substitution"]
myst_heading_anchors = 3
myst_substitutions = {"routes_table": routes_table()}

nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 60
nb_merge_streams = True
