"""Learning without gradients."""

from downslope.evolve._cma import CMA
from downslope.evolve._fit import fit
from downslope.evolve._minimize import minimize

__all__ = ["CMA", "fit", "minimize"]
