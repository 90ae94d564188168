"""The singular value decomposition: `svd` and `svdvals`, and `polar` and `pinv` on top of it."""
