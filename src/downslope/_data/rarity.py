"""How a network scales a table whose columns are mostly zeros, as words are.

Scaled by its spread, a rare column shouts. That helps a few flags to be heard, but with hundreds of
them the network learns the rows by heart.
"""

import numpy as np

from downslope._data.scaling import Moments, Scaler

RARE = 0.125  # the share of a column's cells that are not zero
FEW, MANY = 32, 256  # rare columns


def has_many_rare(columns: Moments) -> bool:
    return columns.density is not None and int((columns.density < RARE).sum()) >= MANY


def quiet_scaler(columns: Moments, *, keeps_zeros: bool) -> Scaler:
    """Among many rare columns, each is scaled by the size of its other cells, and a row to about 1.

    With `keeps_zeros` they are not centred, so that products can skip them.
    """
    if columns.density is None:
        return Scaler.of(columns.mean, columns.spread)
    count = np.count_nonzero(columns.density < RARE)
    hush = np.interp(np.log1p(count), np.log1p([FEW, MANY]), [0.0, 0.5])
    shares = np.where(columns.density > 0, np.minimum(2 * columns.density, 1.0), 1.0)
    filled = max(1.0, np.minimum(columns.density, 1 - columns.density).sum())  # cells in a row
    # By degrees, since not every model can convert its weights when a centre moves.
    centre = columns.mean * ((columns.density / RARE - 1).clip(0, 1) if keeps_zeros else 1.0)
    return Scaler.of(centre, columns.spread * (filled / shares) ** hush)
