"""Pictures of a fit. Each draws on `ax`, or else on a new figure, and returns the axes."""

import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from downslope._memory import Array
from downslope.tree._text import Wording

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("downslope.plot needs Matplotlib: install the extra 'plot'.") from error

__all__ = ["band", "components", "descent_path", "loss_curves", "tree"]

GRID, CONTOURS, MARKED_STEPS = 60, 12, 60
NAMED_UNITS, CURVE_POINTS = 8, 400
BOX_LETTERS, BOX_INCHES, LEVEL_INCHES = 22, 1.4, 1.2


def _axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return pyplot.subplots(layout="constrained", figsize=size)[1] if ax is None else ax


def _literal(text: object) -> str:
    """Matplotlib would read dollar signs as mathematics, and hide a label that starts with _."""
    return "\u200b" * str(text).startswith("_") + str(text).replace("$", r"\$")


def _input_name(model: Any) -> str:
    return _literal(getattr(model, "feature_names_in_", ["x"])[0])


def loss_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training and validation loss in each epoch, with the best epoch marked."""
    check_is_fitted(model)
    if not hasattr(model, "loss_curve_"):
        raise TypeError(f"loss_curves needs a model trained by descent, not {model!r}.")
    ax, epochs = _axes(ax), np.arange(1, len(model.loss_curve_) + 1)
    curves = {"training": model.loss_curve_, "validation": model.validation_loss_curve_}
    curves = {name: np.array(curve) for name, curve in curves.items() if curve}
    for name, curve in curves.items():
        ax.plot(epochs, curve, label=name, marker="." if len(epochs) < 20 else None)
    watched = curves.get("validation", curves["training"])
    best = model.best_epoch_ or int(np.nanargmin(watched)) + 1
    label = f"best epoch: {best}" + ", kept" * bool(model.best_epoch_)
    ax.axvline(best, color="0.4", linestyle=":", label=label)
    ax.plot(best, watched[best - 1], "o", color="0.2")
    losses = np.concatenate(list(curves.values()))
    if np.nanmax(losses) > 20 * np.nanmin(losses) > 0:
        ax.set_yscale("log")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="epoch", ylabel="mean loss", title="Loss during training")
    ax.legend()
    return ax


def descent_path(models: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The contours of L(b, w) on X and y, with the path of each fit across them.

    `models` is an SGD model with one input, fitted with `keep_path=True`, or a list of them, or a
    dict from labels to them. The contours are those of the first one's loss and penalty.
    """
    listed = list(models) if isinstance(models, list | tuple) else [models]
    named = models.items() if isinstance(models, Mapping) else [(_describe(m), m) for m in listed]
    paths = [(label, _path_of(model)) for label, model in named]
    first = next(iter(named))[1]
    optimum = _optimum(first, X, y)
    points = np.vstack([optimum, *(path for _, path in paths)])
    low, high = points.min(0), points.max(0)
    margin = 0.15 * np.where(high > low, high - low, 1.0)
    b, w = np.meshgrid(*np.linspace(low - margin, high + margin, GRID).T)
    losses = first._objective_at(np.column_stack([b.ravel(), w.ravel()]), X, y).reshape(b.shape)

    ax = _axes(ax)
    # Evenly spaced in the root of the loss, so a bowl gets evenly spaced rings.
    levels = losses.min() + (np.ptp(losses) or 1) * np.linspace(0, 1, CONTOURS + 2)[1:-1] ** 2
    ax.clabel(
        ax.contour(b, w, losses, levels, colors="0.7", linewidths=0.8), fmt="%.3g", fontsize=7
    )
    ax.plot([], [], color="0.7", linewidth=0.8, label="equal loss")
    for label, path in paths:
        is_long = len(path) > MARKED_STEPS
        style: Any = {"linewidth": 0.8, "zorder": 2} if is_long else {"marker": ".", "zorder": 3}
        ax.plot(*path.T, label=f"{_literal(label)}: {len(path) - 1} steps", **style)
    starts = np.array([path[0] for _, path in paths])
    ax.plot(*starts.T, "o", color="black", markerfacecolor="white", label="start", zorder=4)
    ax.plot(*optimum, "*", color="black", markersize=11, label="minimum", zorder=4)
    ax.set(xlabel="intercept b", ylabel=f"weight w of {_input_name(first)}")
    ax.set_title("Descent on the loss L(b, w)")
    ax.legend(fontsize="small")
    return ax


def _path_of(model: Any) -> Array:
    path: Array | None = getattr(model, "path_", None)
    if path is None:
        raise ValueError(
            f"descent_path needs SGD models fitted with keep_path=True, not {model!r}."
        )
    if path.shape[1:] != (2,):
        raise ValueError(
            "descent_path needs a model with one input, and one output or two classes."
        )
    return path


def _describe(model: Any) -> str:
    return f"batch {getattr(model, 'batch_size', '')}, step {getattr(model, 'eta0', '')}"


def _optimum(model: Any, X: Any, y: Any) -> Array:
    kept = "loss", "epsilon", "penalty", "alpha", "l1_ratio", "fit_intercept", "class_weight"
    settings = {name: value for name, value in clone(model).get_params().items() if name in kept}
    with warnings.catch_warnings(action="ignore"):
        best = type(model)(batch_size="full", **settings).fit(X, y)
    return np.append(best.intercept_, best.coef_)


def components(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """A one-input network's curve over the range of X, and the hidden units that add up to it.

    Each unit is drawn as its rise or fall from the left edge. `y` adds the data.
    """
    check_is_fitted(model)
    if not hasattr(model, "components") or (model.n_features_in_, model.n_outputs_) != (1, 1):
        raise ValueError("components needs an MLPRegressor with one input and one target.")
    x = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64).ravel()
    grid = np.linspace(x.min(), x.max(), CURVE_POINTS)[:, None]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the grid has no names
        terms = model.components(grid)
    curve = terms.sum(1) + model.intercepts_[-1]
    is_log = model.out_activation_ == "exp"

    ax = _axes(ax)
    if y is not None:
        targets = np.asarray(y, np.float64).ravel()
        targets = np.log(np.where(targets > 0, targets, np.nan)) if is_log else targets
        ax.scatter(x, targets, s=6, color="0.75", label="data")
    lines = ax.plot(grid, terms - terms[0] + curve[0], linewidth=1, linestyle="--")
    if len(lines) > NAMED_UNITS:
        pyplot.setp(lines, color="C0", alpha=0.4, linestyle="-")
        lines[0].set_label(f"each of {len(lines)} {model.activation} units")
    else:
        for number, line in enumerate(lines, 1):
            line.set_label(f"{model.activation} unit {number}")
    ax.plot(grid, curve, color="black", linewidth=2, label="network: all the units together")
    ax.set(xlabel=_input_name(model), ylabel="log y" if is_log else "y")
    ax.set_title("A curve built from the rise and fall of each unit")
    ax.legend(fontsize="small")
    return ax


def tree(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int = 3,
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """The top of a tree. A row goes left if it passes a box's test.

    `tree` picks one from a forest or a boosted model.
    """
    wording = Wording(model, tree, feature_names, class_names, decimals)
    children, places, ends = wording.tree.children, {}, list[int]()

    def place(node: int, depth: int) -> float:
        if children[node] and depth < max_depth:
            x = (place(children[node], depth + 1) + place(children[node] + 1, depth + 1)) / 2
        else:
            x = len(ends)
            ends.append(node)
        places[node] = x, -depth
        return x

    place(0, 0)
    levels = 1 - min(y for _, y in places.values())
    ax = _axes(ax, (max(4, BOX_INCHES * len(ends)), max(2, LEVEL_INCHES * levels)))
    for node, (x, y) in places.items():
        lines = [f"{wording.tree.counts[node]:,} rows", wording.answer(node)]
        if node not in ends:
            lines.insert(0, wording.sides(node)[0])
            for side, word in enumerate(("yes", "no")):
                below = places[children[node] + side]
                ax.plot(*zip((x, y), below, strict=True), color="0.6", linewidth=1)
                spot = (x + below[0]) / 2, y - 0.5
                ax.text(*spot, word, ha="center", va="center", fontsize=7, backgroundcolor="white")
        elif children[node]:
            lines.append("(further splits)")
        text = "\n".join(textwrap.fill(line, BOX_LETTERS, max_lines=3) for line in lines)
        colour = "0.95" if children[node] else "lightsteelblue"
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.4"}
        ax.text(x, y, _literal(text), ha="center", va="center", fontsize=8, bbox=box, zorder=4)
    ax.set(xlim=(-0.5, len(ends) - 0.5), ylim=(0.5 - levels, 0.5))
    ax.set_axis_off()
    return ax


def band(model: Any, X: Any, y: Any = None, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """A one-input model's mean, and the band that should hold `level` of new observations.

    The model is a BayesianRidge, or a pipeline that ends in one. `y` adds the data.
    """
    check_is_fitted(model)
    if model.n_features_in_ != 1 or not 0 < level < 1:
        raise ValueError("band needs a model with one input, and a level between 0 and 1.")
    x = np.asarray(X, np.float64).ravel()
    grid = np.linspace(x.min() - np.ptp(x) / 10, x.max() + np.ptp(x) / 10, CURVE_POINTS)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the grid has no names
        means, spreads = model.predict(grid[:, None], return_std=True)
    ax, reach = _axes(ax), ndtri(0.5 + level / 2) * spreads
    ax.fill_between(grid, means - reach, means + reach, alpha=0.25, label=f"{level:.0%} band")
    if y is not None:
        ax.scatter(x, np.ravel(y), s=6, color="0.4", label="data")
    ax.plot(grid, means, label="mean")
    ax.set(xlabel=_input_name(model), ylabel="y", title="Where new observations should fall")
    ax.legend()
    return ax
