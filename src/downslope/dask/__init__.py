"""Fit and predict on Dask arrays and frames. Workers run the kernels on their own chunks."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError("downslope.dask needs Dask: install the extra 'dask'.") from error

from downslope.dask._api import fit, predict

__all__ = ["fit", "predict"]
