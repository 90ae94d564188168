"""Families of test matrices, and the optional collection of public ones."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg


def gaussian(rng, shape, dtype):
    x = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.standard_normal(shape)
    return x.astype(dtype)


def hermitian_part(a):
    return a / 2 + a.conj().mT / 2


def ring(n, t, phase=1):
    """The Su-Schrieffer-Heeger model: bonds of 1 and t in turn, closed by a bond t * phase."""
    lower = np.zeros((n, n), np.result_type(phase, np.float64))
    sites = np.arange(n - 1)
    lower[sites + 1, sites] = np.where(sites % 2, t, 1)
    lower[-1, 0] = t * phase
    return lower + lower.conj().T


def oscillators(c, d):
    """Two oscillators of one frequency, each driven weakly by the other."""
    return np.array([[0, 1, 0, c], [-1, 0, 0, 0], [0, d, 0, 1], [0, 0, -1, 0]], np.float64)


def _extreme(dtype):
    return 1e30 if np.finfo(dtype).bits == 32 else 1e290


def hermitian_families(rng, n, dtype):
    """A matrix of order n, with both triangles filled, for each family's name."""
    wide = np.result_type(dtype, np.float64)
    x, ramp = hermitian_part(gaussian(rng, (n, n), wide)), np.arange(n)
    basis = np.linalg.qr(gaussian(rng, (n, n), wide)).Q
    eps = np.finfo(dtype).eps

    def with_spectrum(values):
        return basis * values @ basis.conj().T

    def tridiagonal(diagonal, beside):
        return np.diag(diagonal * 1.0) + np.diag(beside, 1) + np.diag(beside, -1)

    grades = np.logspace(0, -8, n)
    families = {
        "gaussian": x,
        "zero": np.zeros((n, n)),
        "identity": np.eye(n),
        "diagonal": np.diag(rng.standard_normal(n)),
        "ones": np.ones((n, n)),
        "low_rank": with_spectrum(ramp < 1 + n // 8),
        "repeated": with_spectrum(np.where(ramp == n - 1, -1, 1)),
        "clustered": with_spectrum(ramp % 3 + 4 * eps * rng.standard_normal(n)),
        "geometric": with_spectrum(np.geomspace(1, eps, n)),
        "graded": grades[:, None] * x * grades,
        "graded_upward": grades[::-1, None] * x * grades[::-1],
        "wilkinson": tridiagonal(np.abs(ramp - n // 2), np.ones(n - 1)),
        "glued": tridiagonal(np.abs(ramp % 7 - 3), np.where(ramp[1:] % 7, 1, np.sqrt(eps))),
        "zero_diagonal": tridiagonal(np.zeros(n), np.ones(n - 1)),
        "nearly_diagonal": np.eye(n) + x * np.sqrt(np.finfo(dtype).tiny) / 4,
        "huge": x * _extreme(dtype),
        "tiny": x / _extreme(dtype),
        "wide_range": x * _extreme(dtype) ** rng.uniform(-1, 1, (n, n)),
    }
    return {name: hermitian_part(a).astype(dtype) for name, a in families.items()}


def general_families(rng, n, dtype):
    """A matrix of order n for each family's name."""
    wide = np.result_type(dtype, np.float64)
    x, (i, j) = gaussian(rng, (n, n), wide), np.indices((n, n))
    basis = np.linalg.qr(x).Q
    grades = np.logspace(0, -6, n)
    companion = np.eye(n, k=-1, dtype=wide)
    companion[0] = x[0] * np.logspace(0, 4, n)
    families = {
        "gaussian": x,
        "zero": np.zeros((n, n)),
        "identity": np.eye(n),
        "ones": np.ones((n, n)),
        "rank_one": np.outer(x[0], x[-1]),
        "cyclic": np.roll(np.eye(n), 1, axis=0),
        "permutation": np.eye(n)[rng.permutation(n)],
        "companion": companion,
        "frank": np.where(j >= i - 1, n - np.maximum(i, j), 0),
        "grcar": ((j >= i) & (j <= i + 3)) - np.eye(n, k=-1),
        "jordan": np.eye(n) + np.eye(n, k=1),
        "lower_jordan": 2 * np.eye(n) + np.eye(n, k=-1),
        "nilpotent": np.triu(x, 1),
        "hidden_nilpotent": basis @ np.eye(n, k=1) @ basis.conj().T,
        "repeated_pairs": (np.kron(np.eye(n), [[0, 1], [-1, 0]]) + np.eye(2 * n, k=2))[:n, :n],
        "unitary": basis,
        "skew": x - x.conj().T,
        "sparse": x * (rng.random((n, n)) < 2 / n),
        "graded": grades[:, None] * x * grades,
        "unbalanced": grades[:, None] * x / grades,
        "harmed_by_balancing": scipy.linalg.hessenberg(grades[:, None] * x * grades[::-1]),
        "huge": x * _extreme(dtype),
        "tiny": x / _extreme(dtype),
        "wide_range": x * _extreme(dtype) ** rng.uniform(-1, 1, (n, n)),
    }
    return {name: a.astype(dtype) for name, a in families.items()}


def collection(name):
    """One .npz file of the folder that XLINALG_TEST_MATRICES names; skips the test without it."""
    folder = os.environ.get("XLINALG_TEST_MATRICES")
    if not folder:
        pytest.skip("XLINALG_TEST_MATRICES is not set")
    return np.load(Path(folder) / f"{name}.npz")
