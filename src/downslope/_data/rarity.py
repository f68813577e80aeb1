"""How a network scales a table whose columns are mostly zeros, as words are.

Scaled by its spread, a rare column shouts. That helps a few flags to be heard, but with hundreds of
them the network learns the rows by heart.
"""

import numpy as np

from downslope._data.scaling import Moments, Scaler

RARE = 0.125  # the share of a column's cells that are not zero
FEW, MANY = 32, 256  # rare columns


def quiet_scaler(columns: Moments, *, keeps_zeros: bool) -> Scaler:
    """Among many rare columns, each is scaled by the size of its other cells.

    With `keeps_zeros` they are then not centred. That changes at a stroke, so it is only for a
    model that converts its weights when its scaling moves.
    """
    if columns.density is None:
        return Scaler.of(columns.mean, columns.spread)
    is_rare = columns.density < RARE
    count = np.count_nonzero(is_rare)
    hush = np.interp(np.log1p(count), np.log1p([FEW, MANY]), [0.0, 0.5])
    shares = np.where(columns.density > 0, np.minimum(2 * columns.density, 1.0), 1.0)
    centre = np.where(is_rare & (keeps_zeros and count >= MANY), 0.0, columns.mean)
    return Scaler.of(centre, columns.spread / shares**hush)
