"""The reports on a call and on the installation."""

from xlinalg._reports.configuration import show_config
from xlinalg._reports.explanation import explain

__all__ = ["explain", "show_config"]
