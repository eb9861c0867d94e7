"""Samples in which rare classes survive."""

import numpy as np


def stratified_sample(classes: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `size` row numbers, and how many rows each stands for.

    Classes share the sample by the square root of their size, so a small class is kept whole.
    """
    if len(classes) <= size:
        return np.arange(len(classes)), np.ones(len(classes))
    counts = np.bincount(classes)
    low, high = 0.0, float(np.sqrt(counts.max()))
    for _ in range(30):
        scale = (low + high) / 2
        quotas = np.minimum(counts, np.ceil(scale * np.sqrt(counts))).astype(int)
        low, high = (scale, high) if quotas.sum() < size else (low, scale)
    chosen = [rng.choice(np.flatnonzero(classes == c), quota, replace=False) for c, quota in enumerate(quotas) if quota]
    rows = np.sort(np.concatenate(chosen))
    return rows, (counts / np.maximum(quotas, 1))[classes[rows]]
