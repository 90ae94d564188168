"""Structured matrices by the hundred million. docs/accuracy.md describes the method."""
