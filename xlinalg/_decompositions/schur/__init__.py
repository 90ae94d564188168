"""The Schur form: `schur`."""
