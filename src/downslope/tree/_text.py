"""A tree in words."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from downslope._data.columns import DURATION
from downslope.tree._averaged import AveragedTrees
from downslope.tree._base import TreeEstimator


class Wording:
    """The tests and the answers of one of a model's trees."""

    def __init__(
        self, model: Any, number: int, feature_names: Any, class_names: Any, decimals: int
    ) -> None:
        if not isinstance(model, TreeEstimator):
            raise TypeError(f"A downslope tree, forest or boosted model is needed, not {model!r}.")
        trees, columns = model._fitted_trees(), model.n_features_in_
        if not 0 <= number < len(trees):
            raise ValueError(f"tree must be from 0 to {len(trees) - 1}, not {number}.")
        self.tree, self._schema = trees.some(number, number + 1), model._schema
        self._decimals = decimals
        usual = getattr(model, "feature_names_in_", [f"feature_{j}" for j in range(columns)])
        self._columns = _named(feature_names, usual, "feature_names")
        votes = is_classifier(model) and isinstance(model, AveragedTrees)
        self.classes = _named(class_names, model.classes_, "class_names") if votes else None

    def number(self, x: float) -> str:
        """A small number keeps its digits."""
        is_small = 0 < abs(x) < 0.1
        return f"{x:.{max(self._decimals, 1)}g}" if is_small else f"{x:.{self._decimals}f}"

    def sides(self, node: int) -> tuple[str, str]:
        """The test that sends a row left, and the one that sends it right."""
        column, threshold = int(self.tree.columns[node]), float(self.tree.thresholds[node])
        name, missing_left = self._columns[column], self.tree.missing_left[node]
        if column in self._schema.levels:
            sent = zip(self._schema.levels[column], self.tree.levels_sent_right(node), strict=False)
            listed = ", ".join(str(level) for level, right in sent if right == missing_left)
            if listed:
                tests = f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"
                return (tests[1], tests[0]) if missing_left else tests
        if threshold == np.inf:
            return f"{name} is known", f"{name} is missing"
        cut, kind = self.number(threshold), self._schema.others.get(column)
        if self._schema.holds_dates(column):
            cut = str(np.datetime64(int(threshold // 1), "s")).replace("T", " ")
        cut += " s" * (kind == DURATION)
        return f"{name} <= {cut}", f"{name} >  {cut}"

    def weights(self, node: int) -> str:
        """That of each class."""
        each = map(self.number, self.tree.values[node] * self.tree.weights[node])
        return "" if self.classes is None else f"weights: [{', '.join(each)}] "

    def answer(self, node: int) -> str:
        values = self.tree.values[node]
        if self.classes is not None:
            return f"class: {self.classes[values.argmax()]}"
        return f"value: [{', '.join(map(self.number, values))}]"


def _named(given: Any, usual: Any, parameter: str) -> list[str]:
    if given is not None and len(given) != len(usual):
        raise ValueError(f"{parameter} must have {len(usual)} entries, not {len(given)}.")
    return [str(name) for name in (usual if given is None else given)]


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int = 10,
    decimals: int = 2,
    show_weights: bool = False,
    show_missing: bool = False,
    tree: int = 0,
) -> str:
    """A tree's rules, one to a line. `tree` picks one from a forest or a boosted model.

    `show_missing` marks the side of each split that missing cells take.
    """
    wording = Wording(decision_tree, tree, feature_names, class_names, decimals)
    children, lines = wording.tree.children, []
    waiting = [(0, 0, "")]
    while waiting:
        node, depth, test = waiting.pop()
        lines += ["|   " * (depth - 1) + f"|--- {test}"] if test else []
        if not children[node] or depth > max_depth:
            ending = " (and further splits)" if children[node] else ""
            weights = wording.weights(node) if show_weights else ""
            lines.append("|   " * depth + f"|--- {weights}{wording.answer(node)}{ending}")
            continue
        for side, test in reversed(list(enumerate(wording.sides(node)))):
            takes_missing = show_missing and wording.tree.missing_left[node] != side
            waiting.append(
                (children[node] + side, depth + 1, test + " or missing" * int(takes_missing))
            )
    return "\n".join(lines) + "\n"
