"""`save` and `load`. Each estimator says what it keeps, in `_saved` and `_restore`."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import downslope
from downslope._base import Estimator
from downslope._fields import Fields
from downslope._saving.archive import read_archive, write_archive

FORMAT = 1
PARAMETER = "parameter."


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one .npz file. A file that was there stays whole if this fails."""
    name = type(model).__name__
    if _public_class(name) is not type(model):
        advice = (
            "Save its best_estimator_" if hasattr(model, "best_estimator_") else "Use joblib.dump"
        )
        raise TypeError(f"save takes downslope's own models, not a {name}. {advice}.")
    check_is_fitted(model)
    values = {"format": FORMAT, "class": name, **model._saved()}
    _model_from(values)  # never write what cannot be read
    values |= {PARAMETER + key: value for key, value in model.get_params(deep=False).items()}
    write_archive(Path(path), values)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run."""
    with Path(path).open("rb") as file:
        try:
            return _model_from(read_archive(file, _check_format))
        except Exception as error:  # zipfile, json and NumPy each have errors of their own
            cause = error if isinstance(error, ValueError) else f"it is damaged ({error!r})"
            raise ValueError(f"Cannot load a model from {path}: {cause}.") from error


def _check_format(header: Any) -> None:
    version = Fields(header).count("format", 1)
    if version > FORMAT:
        raise ValueError(
            f"it has the newer format {version}, and this version reads up to {FORMAT}. "
            "Upgrade downslope"
        )


def _public_class(name: str) -> type[Estimator] | None:
    found = getattr(downslope, name) if name in downslope.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def _model_from(values: dict[str, Any]) -> Estimator:
    fields = Fields(values)
    if (kind := _public_class(fields.take("class", str))) is None:
        raise ValueError(f"this version has no model called {values['class']!r}")
    named = (key for key in values if key.startswith(PARAMETER))
    model = kind(**{key.removeprefix(PARAMETER): values[key] for key in named})
    model._restore(fields)
    return model
