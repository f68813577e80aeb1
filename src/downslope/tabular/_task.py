"""What every member is asked to learn."""

from dataclasses import dataclass, replace

import numpy as np

from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._memory import Array
from downslope._objective import Objective
from downslope.tabular._features import Features, Inputs
from downslope_kernels.common.losses import LOGISTIC, SOFTMAX, SQUARED


@dataclass(frozen=True)
class Task:
    """Members predict (rows, outputs) of a standardised target, or of scores for the classes."""

    features: Features
    inputs: Inputs
    sample: Sample  # its rows are the scaled inputs
    classes: int  # 0 for a number

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def loss(self) -> int:
        return SOFTMAX if self.classes > 2 else LOGISTIC if self.classes else SQUARED

    def objective(self, smoothing: float = 0.0) -> Objective:
        if self.classes:
            return Objective.for_labels(self.loss, self.outputs, smoothing)
        return Objective.for_numbers(SQUARED, Scaler.identity(1), 1.0, even=False)

    def only(self, rows: Array) -> Task:
        inputs, weights = self.inputs.some(rows), self.sample.weights
        weights = None if weights is None else weights[rows]
        sample = replace(
            self.sample, rows=inputs.scaled, targets=self.sample.targets[rows], weights=weights
        )
        return replace(self, inputs=inputs, sample=sample)

    def split(self, rows: Rows, held: Array) -> tuple[Sample, Sample | None]:
        """The training and validation samples, for a mask of the rows held out."""
        sample = replace(self.sample, rows=rows)
        if not held.any():
            return sample, None
        return sample.only(np.flatnonzero(~held)), sample.only(np.flatnonzero(held))
