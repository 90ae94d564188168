"""The table of decompositions. Each is one folder and one row."""

from xlinalg._core.call import DECOMPOSITIONS
from xlinalg._decompositions.eig.row import EIG
from xlinalg._decompositions.eigh.row import EIGH
from xlinalg._decompositions.hessenberg.row import HESSENBERG
from xlinalg._decompositions.inverse_basis.row import INVERSE_BASIS
from xlinalg._decompositions.matrix_functions.row import EXPM, LOGM, SQRTM
from xlinalg._decompositions.schur.row import REORDER, SCHUR
from xlinalg._decompositions.svd.row import PINV, POLAR, SVD

DECOMPOSITIONS.update(
    {row.name: row for row in (EIGH, EIG, SCHUR, REORDER, HESSENBERG, SVD, POLAR, PINV)}
)
DECOMPOSITIONS.update({row.name: row for row in (SQRTM, LOGM, EXPM, INVERSE_BASIS)})
