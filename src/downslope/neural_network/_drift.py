"""What a stream does to a network when a column that was quiet starts to vary."""

import numpy as np

from downslope._data.rarity import quiet_scaler
from downslope._data.sample import Sample
from downslope._data.scaling import Moments
from downslope._objective import Judge, Objective
from downslope.neural_network._model import Model

WOKEN = 2.0  # times its earlier spread


def calm_woken_columns(
    model: Model, earlier: Moments, now: Moments, objective: Objective, sample: Sample
) -> None:
    """The column's weights were fitted to its narrow range, and are wild over the new one. Small
    steps would never tame them. So shrink them by as much as the range grew, if that suits the new
    rows better. The prediction at the column's old centre stays as it was.
    """
    # Not as words: that rescales every column at once, though none has woken.
    old, new = (quiet_scaler(each, as_words=False) for each in (earlier, now))
    growth = old.factor / new.factor
    if growth.max() <= WOKEN:
        return
    calmed, sample = model.copy(), sample.plain()
    weights, biases = calmed.network.layers[0]
    lost = weights * np.where(growth > WOKEN, 1 - 1 / growth, 0.0)[:, None]
    weights -= lost
    biases += np.einsum("i,ij", model.inputs.apply(earlier.mean), lost)
    judge = Judge(objective, sample)
    before, after = (
        judge.loss(m.raw_predictions(sample.rows, sample.picked)) for m in (model, calmed)
    )
    if not before <= after:
        model.network.theta[:] = calmed.network.theta
