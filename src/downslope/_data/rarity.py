"""How a network scales a table whose columns are mostly zeros, as words are.

Scaled by its spread, a rare column shouts. That helps a few flags to be heard, but with hundreds of
them the network learns the rows by heart.
"""

import numpy as np

from downslope._data.scaling import Moments, Scaler
from downslope._memory import Array

RARE = 0.125  # the share of a column's cells that are not zero
FEW, MANY = 32, 256  # rare columns


def _count_rare(density: Array) -> int:
    return int(np.count_nonzero(density < RARE))


def has_many_rare(columns: Moments) -> bool:
    return columns.density is not None and _count_rare(columns.density) >= MANY


def quiet_scaler(columns: Moments, *, as_words: bool) -> Scaler:
    """Among many rare columns, each is scaled by the size of its other cells.

    `as_words` also scales a row to a length of about 1, and leaves the rare columns uncentred, so
    that products can skip their zeros.
    """
    if (density := columns.density) is None:
        return Scaler.of(columns.mean, columns.spread)
    hush = np.interp(np.log1p(_count_rare(density)), np.log1p([FEW, MANY]), [0.0, 0.5])
    shares = np.where(density > 0, np.minimum(2 * density, 1.0), 1.0)
    centre = columns.mean
    if as_words:
        shares /= max(1.0, np.minimum(density, 1 - density).sum())
        # By degrees, since not every model can convert its weights when a centre moves.
        centre = centre * (density / RARE - 1).clip(0, 1)
    return Scaler.of(centre, columns.spread / shares**hush)
