"""How much each cell counts in a score."""

import numpy as np


def area_weights(
    grid: str, lat: np.ndarray, lon: np.ndarray, stored: np.ndarray | None = None
) -> np.ndarray:
    """(y, x) weights in proportion to area, with mean 1. `stored` is `Header.area`."""
    area = np.ones(lat.shape)
    if stored is not None:
        area = stored
    elif grid == "regular" and len(lat) > 1 and np.isfinite(lat).all():
        order = np.argsort(lat[:, 0])
        rows = lat[order, 0]
        padded = np.r_[2 * rows[0] - rows[1], rows, 2 * rows[-1] - rows[-2]]
        edges = np.clip((padded[1:] + padded[:-1]) / 2, -90, 90)
        area[order] = np.diff(np.sin(np.radians(edges)))[:, None]
    elif grid == "curvilinear" and min(lat.shape) > 1:
        phi, lam = np.radians(lat), np.radians(lon)
        points = np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], -1)
        sides = np.gradient(points, axis=0), np.gradient(points, axis=1)
        area = np.linalg.norm(np.cross(*sides), axis=-1)
    known = np.isfinite(area)
    if not area[known].any():
        return np.ones(lat.shape, np.float32)
    area = np.where(known, area, area[known].mean())
    return (area / area.mean()).astype(np.float32)
