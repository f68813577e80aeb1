"""SciPy's L-BFGS-B on our loss and gradient."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from downslope._blas import serial_blas
from downslope._descent.loop import warn_unfinished
from downslope._descent.plan import Plan, Progress
from downslope._descent.watch import LOSS_PLATEAU, MAX_ITER, SMALL_GRADIENT, Watch
from downslope._memory import Array, require_memory
from downslope.neural_network._network import Shape
from downslope.neural_network._trainer import Trainer

SCIPY_VECTORS = 40  # copies of theta that L-BFGS-B and its wrapper hold
RAN_OUT = 1  # SciPy's status


def run_lbfgs(
    trainer: Trainer, shape: Shape, plan: Plan, progress: Progress, max_fun: int
) -> Watch:
    require_memory(8 * SCIPY_VECTORS * shape.parameters, "solver='lbfgs' on this network")
    progress, latest = replace(progress), 0.0

    def objective(theta: Array) -> tuple[float, Array]:
        nonlocal latest
        shape.pad_into(trainer.theta, theta)
        latest, scaled, gradient = trainer.objective_and_gradient()
        return scaled, shape.unpadded(gradient)

    def after_iteration(theta: Array) -> None:
        progress.rows += trainer.size
        if reason := watch.record(latest):
            watch.reason = reason
            raise StopIteration

    options = {"maxiter": plan.epochs, "maxfun": max_fun, "gtol": plan.tol}
    with serial_blas(shape.parameters), Watch(trainer, plan, progress) as watch:
        start = shape.unpadded(trainer.theta)
        result = minimize(
            objective, start, method="L-BFGS-B", jac=True, callback=after_iteration, options=options
        )
        if not np.isfinite(objective(result.x)[0]):
            raise ValueError("The loss is not finite. Rescale X and y, or use standardize=True.")
        if not watch.epochs:
            watch.record(latest)
    if watch.reason == MAX_ITER and result.status != RAN_OUT:
        watch.reason = SMALL_GRADIENT if np.abs(result.jac).max() <= plan.tol else LOSS_PLATEAU
    if watch.reason == MAX_ITER and plan.warns:
        warn_unfinished(plan.epochs)
    return watch
