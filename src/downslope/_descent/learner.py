"""A model with its rows: what the training loop needs of each family."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from downslope._data.sample import Sample
from downslope._descent.plan import Progress
from downslope._memory import Array
from downslope._objective import Judge, Objective
from downslope_kernels.backend import run
from downslope_kernels.common.losses import ABSOLUTE, HUBER
from downslope_kernels.common.randomness import shuffle
from downslope_kernels.common.schedules import Schedule

SPOT_ROWS = 128


class Learner(ABC):
    """Losses are weighted means in the user's units. Gradients are on the scaled problem."""

    theta: Array
    state: Array  # theta and the optimiser's memory

    def __init__(
        self,
        objective: Objective,
        sample: Sample,
        validation: Sample | None,
        batch: int,
        shuffled: bool,
    ) -> None:
        self.objective, self.sample, self.validation = objective, sample, validation
        self.size, self.batch, self.unit = sample.size, batch, objective.unit
        self.steps_per_epoch = -(-self.size // batch)
        self._order = np.empty(self.size, np.int64) if shuffled and batch < self.size else None

    @abstractmethod
    def run_epoch(self, schedule: Schedule, progress: Progress) -> float:
        """Returns the mean of the losses met on the way."""

    @abstractmethod
    def raw_predictions(self, sample: Sample) -> Array: ...

    def may_have_arrived(self, tol: float, rate: float) -> bool:
        """Whether the gradient seems to be within `tol`. The guess costs no pass over the data."""
        return False

    def has_arrived(self, tol: float) -> bool:
        """Whether it is known to be."""
        return False

    def spot_rows(self) -> int:
        """How many rows show whether a descent has diverged."""
        outliers_abound = self.objective.loss.kind in (ABSOLUTE, HUBER)  # a few would miss them
        return self.size if outliers_abound else SPOT_ROWS

    def is_near_optimum(self) -> bool:
        """Whether that is known, whatever the loss curve suggests."""
        return False

    def order_for(self, progress: Progress) -> Array | None:
        """It depends on the seed and the epoch alone, so that instalments equal one long fit."""
        if self._order is None:
            return self.sample.picked
        rows = self.sample.picked
        run(shuffle, "float64", self._order, rows, self.size, progress.seed, progress.epochs, 1)
        return self._order

    @cached_property
    def validation_judge(self) -> Judge:
        assert self.validation is not None
        return Judge(self.objective, self.validation)

    def validate(self) -> tuple[float, float] | None:
        """The loss and the score on the validation rows, if there are any."""
        if self.validation is None:
            return None
        raw = self.raw_predictions(self.validation)
        with np.errstate(all="ignore"):  # a diverging model is caught by its loss
            return self.validation_judge.loss(raw), self.validation_judge.score(raw)

    @cached_property
    def _spot(self) -> tuple[Sample, Judge]:
        few = self.sample.only(np.arange(0, self.size, -(-self.size // self.spot_rows())))
        return few, Judge(self.objective, few)

    def spot_loss(self, *, of_zeros: bool = False) -> float:
        """On a few training rows: the model's loss, or that of raw predictions of zero."""
        few, judge = self._spot
        zeros = np.zeros((judge.size, len(self.objective.loss.outputs)))
        return judge.loss(zeros if of_zeros else self.raw_predictions(few))
