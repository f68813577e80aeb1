import copy
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import check_is_fitted

from downslope._base import Estimator, fitting
from downslope._descent.estimator import DescentEstimator
from downslope._table_reader import TableReader
from downslope.dask._averaging import train_in_rounds
from downslope.dask._chunks import blocks_of, paired_chunks
from downslope.dask._spread import SpreadSample


def fit(model: Any, X: Any, y: Any, sample_weight: Any = None, *, replicas: int = 4) -> Any:
    """Fit `model` to a Dask array or frame, and return it.

    Linear and logistic regression reach the optimum that one machine would. Models trained by
    descent train `replicas` copies at once, and average them in rounds.
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"downslope.dask.fit takes downslope's own models, not {model!r}.")
    if not hasattr(model, "_solve") and not hasattr(model, "_become_mean"):
        raise TypeError(f"{model!r} is fitted on one machine. downslope.dask.predict takes it.")
    if not isinstance(replicas, int | np.integer) or replicas < 1:
        raise ValueError(f"replicas must be a whole number of at least 1, not {replicas!r}.")
    _fit(model, X, y, sample_weight, int(replicas))
    return model


@fitting
def _fit(model: Any, X: Any, y: Any, sample_weight: Any, replicas: int) -> None:
    resumes = getattr(model, "warm_start", False) and model.__sklearn_is_fitted__()
    if isinstance(model, DescentEstimator):
        if not hasattr(model, "partial_fit"):
            raise ValueError(f"On Dask, {model!r} needs a solver that has partial_fit.")
        if model.early_stopping not in ("auto", False) or model.scoring is not None:
            raise ValueError(
                "On Dask no rows are held out, so early_stopping and scoring cannot work."
            )
        sample = SpreadSample.surveyed(model, paired_chunks(X, y, sample_weight), resumes)
        train_in_rounds(model, sample, replicas, resumes)
    else:
        sample = SpreadSample.surveyed(model, paired_chunks(X, y, sample_weight), False)
        model._solve(sample, np.ndim(y) == 1)


def predict(model: Any, X: Any, method: str = "predict") -> da.Array:
    """A lazy Dask array of `predict`, or of another `method` such as "predict_proba"."""
    check_is_fitted(model)
    frozen = copy.deepcopy(model)  # the model may be fitted again before this is computed
    nameless = copy.copy(frozen)
    vars(nameless).pop("feature_names_in_", None)
    blank = np.nan if isinstance(model, TableReader) else 0.0  # a category may hold no zero
    empty = getattr(nameless, method)(np.full((1, model.n_features_in_), blank))[:0]
    shared = delayed(frozen, traverse=False)
    parts = [
        da.from_delayed(
            delayed(_predict)(shared, method, block, empty), (rows, *empty.shape[1:]), meta=empty
        )
        for block, rows in zip(*blocks_of(X), strict=True)
    ]
    joined: da.Array = da.concatenate(parts, allow_unknown_chunksizes=True)
    return joined


def _predict(model: Any, method: str, X: Any, empty: Any) -> Any:
    return getattr(model, method)(X) if X.shape[0] else empty
