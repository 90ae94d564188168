"""The commands of `python -m xlinalg`. Each has `add_arguments` and `main`."""
