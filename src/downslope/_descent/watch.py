"""The curves of a fit, and the rules that read them: when to stop, and which epoch to keep."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Protocol

from downslope._descent.plan import Epoch, Progress, Vigil
from downslope._memory import Array

MAX_ITER = "max_iter"
SMALL_GRADIENT = "small_gradient"
LOSS_PLATEAU = "loss_plateau"
VALIDATION_PLATEAU = "validation_plateau"
CALLBACK = "callback"
SOLVED = "solved"

OVERFIT, LEAST_GAP = 1.2, 0.01  # validation over training loss, and a share of the unit on top


@contextlib.contextmanager
def progress_bar(
    verbose: bool, epochs: int | None, unit: str = "epoch"
) -> Iterator[Callable[..., None]]:
    """Gives a function to call after each epoch, with its loss and perhaps its validation loss."""
    if not verbose:
        yield lambda *losses: None
        return
    from tqdm.auto import tqdm

    def show(*losses: float | None) -> None:
        named = zip(("loss", "validation"), losses, strict=False)
        bar.set_postfix({name: f"{x:.4g}" for name, x in named if x is not None}, refresh=False)
        bar.update()

    with tqdm(total=epochs, unit=unit) as bar:
        yield show


class Watched(Protocol):
    @property
    def theta(self) -> Array:
        """What is put back as it was in the best epoch."""

    @property
    def unit(self) -> float:
        """The loss that `tol` is a share of."""

    def validate(self) -> tuple[float, float] | None: ...


class Watch:
    """Use it in a `with` block, which holds the progress bar and restores the best epoch."""

    def __init__(self, learner: Watched, plan: Vigil, progress: Progress) -> None:
        self._learner, self._plan, self.progress = learner, plan, progress
        self.epochs: list[Epoch] = []
        self.best: Epoch | None = None
        self.reason = MAX_ITER
        self._best_value, self._best_theta = math.inf, learner.theta
        self._bar = progress_bar(plan.verbose, plan.epochs)

    def __enter__(self) -> Watch:
        self._show = self._bar.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.__exit__(None, None, None)
        if self.best is not None:
            self._learner.theta[:] = self._best_theta

    def record(self, loss: float) -> str | None:
        """Take in one epoch, and give the reason to stop that it brings, if any."""
        plan = self._plan
        validation_loss, score = self._learner.validate() or (None, None)
        if plan.scorer is not None:
            score = plan.scorer()
        epoch = Epoch(len(self.epochs) + 1, loss, validation_loss, score)
        self.epochs.append(epoch)
        value = loss / self._learner.unit
        if plan.stops_early and validation_loss is not None and score is not None:
            value = -score if plan.scorer else validation_loss / self._learner.unit
            if value <= self._best_value:  # a tie goes to the later epoch, which has settled more
                self.best, self._best_value = epoch, value
                self._best_theta = self._learner.theta.copy()
        progress = self.progress
        if value < progress.lowest - plan.tol:
            progress.stale = 0
        elif not plan.is_lenient or self._overfits(epoch):
            progress.stale += 1
        progress.lowest = min(progress.lowest, value)
        self._show(loss, validation_loss)
        if plan.callback is not None and plan.callback(epoch):
            return CALLBACK
        if progress.stale > plan.patience:
            if plan.stops_early and plan.scorer and self.best is None:
                raise ValueError("scoring gives NaN on the validation rows. Do they lack a class?")
            return VALIDATION_PLATEAU if plan.stops_early else LOSS_PLATEAU
        return None

    def _overfits(self, epoch: Epoch) -> bool:
        bound = OVERFIT * epoch.loss + LEAST_GAP * self._learner.unit
        return epoch.validation_loss is not None and epoch.validation_loss > bound
