"""Stacks of matrices from real models, made by NumPy or CuPy, with parameters swept at random.

Gaussian matrices have no ties, symmetries or exact zeros, and those are what solvers fail on.
A Hermitian model gives a matrix whose lower triangle counts.
"""

import numpy as np


class Draw:
    """Random parameters for `batch` matrices of order n. All arrays broadcast to that stack."""

    def __init__(self, xp, rng, batch, n, dtype):
        self.xp, self.rng, self.batch, self.n, self.dtype = xp, rng, batch, n, np.dtype(dtype)
        self.i, self.j = xp.arange(n, dtype=float)[:, None], xp.arange(n, dtype=float)
        self.offset = self.i - self.j

    def uniform(self, rows=1, columns=1):
        return self.rng.random((self.batch, rows, columns))

    def integers(self, low, high, *shape):
        return self.xp.floor(self.uniform(*shape) * (high + 1 - low)) + low

    def coin(self, *shape):
        return self.integers(0, 1, *shape)

    def sign(self, *shape):
        return 2 * self.coin(*shape) - 1

    def coupling(self, *shape):
        """Half lie between 1e-3 and 1, and half reach down to below rounding error."""
        digits = 3 + self.coin() * np.finfo(self.dtype).precision
        return 10 ** (-digits * self.uniform(*shape))

    def flux(self, *shape):
        """A phase, often a root of unity. For real matrices, a sign."""
        if self.dtype.kind == "f":
            return self.sign(*shape)
        turns = self.integers(0, 11, *shape) / 12 + self.coin() * self.uniform(*shape)
        return self.xp.exp(2j * np.pi * turns)

    def mask(self):
        """From about one entry in a row to nearly all."""
        return self.uniform(self.n, self.n) < (1 / (self.n + 1)) ** self.uniform()

    def band(self, offset):
        return self.offset == offset

    def corner(self):
        return self.band(self.n - 1)


def dimerised_ring(d):
    t = d.coupling()
    bonds = 1 + (t - 1) * (d.j % d.integers(2, 4) == 1)
    return d.band(1) * bonds + d.corner() * (t * d.flux() * (d.uniform() < 0.8))


def quasiperiodic_chain(d):
    """Aubry and Andre's model, with rational and irrational frequencies."""
    frequency = 1 / d.integers(1, 8) + d.coin() * d.uniform()
    potential = d.integers(0, 3) * d.xp.cos(2 * np.pi * frequency * d.j)
    hopping = d.coupling() ** d.coin()
    return d.band(0) * potential + hopping * (d.band(1) + d.corner() * (d.coin() * d.flux()))


def lattice_with_flux(d):
    """Hofstadter's model on a cylinder or a rectangle."""
    width = d.integers(2, max(2, round(d.n**0.5) + 1))
    column = d.j % width
    turns = column * d.integers(0, 3) / d.integers(1, 6)
    phase = d.xp.exp(2j * np.pi * turns) if d.dtype.kind == "c" else (-1) ** d.xp.floor(2 * turns)
    along = d.band(1) * (column != width - 1) + d.band(width - 1) * (column == 0) * d.coin()
    return along + d.band(width) * (phase * d.coupling() ** d.coin())


def glued_wilkinson(d):
    size = d.integers(2, 11)
    glue = 1 + (d.coupling() - 1) * (d.j % size == size - 1)
    return d.band(0) * abs(d.j % size - (size - 1) / 2) + d.band(1) * (glue * d.flux())


def graph(d):
    """An adjacency matrix or a Laplacian."""
    edges = d.mask() * (d.offset > 0) * 1.0
    degrees = (edges + edges.mT).sum(axis=1, keepdims=True)
    return edges - d.band(0) * degrees * d.coin()


def blocks_of_equal_entries(d):
    groups = d.integers(1, 5)
    rows, columns = d.i % groups, d.j % groups
    return (rows * columns + d.coin()) * d.flux() + d.band(0) * (d.coin() * d.coupling())


def small_integers(d):
    entries = d.integers(-2, 2, d.n, d.n)
    if d.dtype.kind == "c":
        entries = entries + 1j * d.integers(-1, 1, d.n, d.n)
    return entries * d.mask()


def two_scales(d):
    """Entries of size one, and others of one size that may lie near or below rounding error."""
    return small_integers(d) * (d.coupling() ** d.integers(1, 2)) ** d.coin(d.n, d.n)


def _reach(dtype):
    return 30 if np.finfo(dtype).bits == 32 else 290


def wide_range(d):
    reach = _reach(d.dtype)
    width = d.xp.floor(reach * d.uniform() ** 2)
    centre = d.xp.floor((reach - width) * (2 * d.uniform() - 1))
    exponents = centre + d.xp.rint(width * (2 * d.uniform(d.n, d.n) - 1))
    return 10**exponents * d.mask() * d.flux(d.n, d.n)


def asymmetric_ring(d):
    """Hatano and Nelson's model, down to a cyclic shift or a Jordan block."""
    back, closing = d.coupling() * d.integers(-1, 1), d.coupling() ** d.coin() * d.flux()
    ring = d.band(-1) + d.corner() * (closing * d.coin())
    return ring + back * ring.conj().mT + d.band(0) * d.coin()


def coupled_oscillators(d):
    """Of one frequency, or of one rate of growth, each driven weakly by its neighbours."""
    is_position = d.j % 2 == 0
    own = d.band(-1) * ~is_position + d.band(1) * is_position * d.sign()
    strength = d.coupling()
    back = d.sign() * strength * d.coupling() ** d.coin()
    driven = d.band(-3) * ~is_position * strength + d.band(1) * ~is_position * back
    return own + driven + d.corner() * (d.coin() * strength * d.flux())


def directed_graph(d):
    return d.mask() * d.flux()


def markov_chain(d):
    """Nearly decomposable, and often periodic or with absorbing states."""
    groups = d.integers(1, 4)
    weights = d.mask() * d.coupling() ** ((d.i % groups != d.j % groups) * 1.0)
    weights = weights + d.band(-1) * d.coin() + d.corner() * d.coin()
    weights = weights + d.band(0) * (weights.sum(axis=2, keepdims=True) == 0)
    return weights / weights.sum(axis=2, keepdims=True)


def leslie(d):
    fertile = (d.j >= d.integers(0, d.n // 2)) * (d.j % d.integers(1, 3) == 0)
    fertility = fertile * (d.j <= d.integers(0, d.n)) * d.integers(1, 4)
    return (d.i == 0) * fertility + d.band(1) * (d.integers(1, 10) / 10)


def companion(d):
    coefficients = d.integers(-2, 2, 1, d.n) * (d.uniform(1, d.n) < d.uniform())
    return d.band(1) + (d.i == 0) * (coefficients * d.coupling() ** d.coin(1, d.n) * d.flux())


def lumped_masses(d):
    """Equal, or with some that are light or missing."""
    return d.band(0) * (d.coupling() * d.coin()) ** (d.coin(1, d.n) * d.coin())


def constrained_masses(d):
    """Those of linear elements, and none for the multipliers of the constraints."""
    free = d.integers(d.n // 2, d.n)
    return (4 * d.band(0) + d.band(1) + d.band(-1)) * (d.i < free) * (d.j < free)


def graded_masses(d):
    """Dense, with rows or columns or both in units that differ by up to many digits."""
    steps = d.coupling() ** (d.integers(1, 2) / d.n)
    entries = (2 * d.uniform(d.n, d.n) - 1) * d.flux(d.n, d.n)
    return entries * steps ** (d.i * d.coin() + (d.n - 1 - d.j) * d.coin())


def _as_general(model):
    def general(d):
        return fill_hermitian(d.xp, model(d))

    general.__name__ = model.__name__
    return general


def fill_hermitian(xp, a):
    below = xp.tril(a, -1)
    return below + below.conj().mT + a.real * xp.eye(a.shape[-1])


_EITHER = (blocks_of_equal_entries, small_integers, two_scales, wide_range)
HERMITIAN = (
    dimerised_ring,
    quasiperiodic_chain,
    lattice_with_flux,
    glued_wilkinson,
    graph,
    *_EITHER,
)
GENERAL = (
    *(asymmetric_ring, coupled_oscillators, directed_graph, markov_chain, leslie, companion),
    *map(_as_general, (dimerised_ring, lattice_with_flux)),
    *_EITHER,
)
# For the b of a general pencil.
MASSES = (
    *(lumped_masses, lumped_masses, constrained_masses, graded_masses),
    *(asymmetric_ring, directed_graph, *_EITHER),
)


def stack(xp, seed, models, batch, n, dtype):
    """`batch` matrices, shared out among the models."""
    rng = xp.random.default_rng(seed)
    counts = np.random.default_rng(seed).multinomial(batch, [1 / len(models)] * len(models))
    a, start = xp.empty((batch, n, n), np.result_type(dtype, float)), 0
    for model, count in zip(models, counts.tolist(), strict=True):
        if count:
            a[start : start + count] = model(Draw(xp, rng, count, n, dtype))
            start += count
    # A phase can take one part of an entry out of the range for which the bounds hold.
    parts = a.view(float)
    parts *= abs(parts) >= 10.0 ** -_reach(dtype)
    return (fill_hermitian(xp, a) if models is HERMITIAN else a).astype(dtype)


def cholesky_factors(xp, seed, batch, n, dtype):
    """Bidiagonal, with a product that is exact and has a condition number of at most nine."""
    d = Draw(xp, xp.random.default_rng(seed + 1), batch, n, dtype)
    factors = d.band(0) + d.band(1) * (d.integers(-1, 1, 1, n) * d.coin() / 2)
    return factors.astype(np.result_type(dtype, float))
