"""How far rows lie above their usual levels, given the ways in which normal rows do.

PCA finds those ways: a busy day raises connections, peers and bytes together. An excess along them counts for less than
the same excess in a direction that training never took.
"""

import numpy as np

from flowvane.compute.rows import Rows
from flowvane.ml.features.pca import fit_pca

LEAST_DEVIATION = 0.2
_FEWEST_ROWS = 8
_OUTLYING = 12.0
_SHARE_ALWAYS_KEPT = 0.97


def fit_whitening(excess: np.ndarray) -> np.ndarray:
    """From normal rows' excesses, in doublings, the matrix for `distances`. It is fitted again without the outliers."""
    whitening = np.eye(excess.shape[1]) / LEAST_DEVIATION
    if len(excess) < _FEWEST_ROWS:
        return whitening / 2
    for _ in range(2):
        found = distances(excess, whitening)
        whitening = _whitening(excess[found <= max(_OUTLYING, np.quantile(found, _SHARE_ALWAYS_KEPT))])
    return whitening


def _whitening(excess: np.ndarray) -> np.ndarray:
    whitening = np.eye(excess.shape[1]) / LEAST_DEVIATION
    if not excess.any():
        return whitening
    # With their mirror images the rows have a mean of zero, which is no excess.
    pca = fit_pca(Rows.of(np.concatenate([excess, -excess])), keep=excess.shape[1])
    shrinking = 1 / np.sqrt(pca.eigenvalues[: pca.count] + LEAST_DEVIATION**2) - 1 / LEAST_DEVIATION
    return whitening + (pca.components * shrinking) @ pca.components.T


def distances(excess: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.einsum("ri,ij->rj", excess, whitening), axis=1)


def contributions(excess: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Each measure's part of the squared distance."""
    return excess * np.einsum("ri,ij->rj", excess, whitening @ whitening.T)
