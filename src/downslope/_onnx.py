"""Export to ONNX, with standard operators only."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from downslope import __version__
from downslope._formula import Formula, StackFormula, TreeFormula
from downslope._memory import Array
from downslope._scores import TRACE

if TYPE_CHECKING:
    import onnx

OPSET, IR_VERSION = 17, 8  # from 2022, so that older runtimes load it
TREE_OPSETS, TREE_IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10  # the first with trees in float64
AT_MOST, MEMBER = 0, 6  # the modes of a tree's node
OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "logistic": "Sigmoid", "tanh": "Tanh"}


class Graph:
    """Values are known by name. An operand that is not a name becomes a constant."""

    def __init__(self, features: int) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError(
                "to_onnx needs the onnx package: install the extra 'onnx'."
            ) from error
        self._onnx = onnx
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []
        self.declare(np.float32, [features], False)

    def declare(self, dtype: Any, shape: list[Any], has_steps: bool) -> None:
        """A sample of the input, and whether there is an answer for each of its steps."""
        self._input = self._onnx.helper.make_tensor_value_info(
            "X", self._type(dtype), ["rows", *shape]
        )
        self._answers = ["rows", "answers"] if has_steps else ["rows"]

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self.tensor(value, name))
        return name

    def tensor(self, value: Any, name: str | None = None) -> Any:
        return self._onnx.numpy_helper.from_array(np.asarray(value), name)

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        helper = self._onnx.helper
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(
            helper.make_tensor_value_info(name, self._type(dtype), [*self._answers, *shape])
        )

    def model(self, name: str) -> onnx.ModelProto:
        helper = self._onnx.helper
        has_trees = any(node.domain for node in self._nodes)
        opsets, version = (TREE_OPSETS, TREE_IR_VERSION) if has_trees else ({"": OPSET}, IR_VERSION)
        return helper.make_model(
            helper.make_graph(self._nodes, name, [self._input], self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            ir_version=version,
            producer_name="downslope",
            producer_version=__version__,
        )


def to_onnx(model: Any) -> onnx.ModelProto:
    """A graph from raw float32 rows, "X", to what the model predicts.

    A regressor gives "predictions". A classifier gives "labels" and "probabilities", or "scores" if
    it has no probabilities. Numbers come out in float64.
    """
    if not hasattr(model, "_formula"):
        raise TypeError(
            f"to_onnx takes downslope's linear models, networks and trees, not {model!r}."
        )
    check_is_fitted(model)
    formula, graph = model._formula(), Graph(model.n_features_in_)
    if isinstance(formula, TreeFormula):
        raw, width = _tree_sums(graph, formula), len(formula.start)
        formula = Formula([], formula.link, is_flat=width == 1)
    elif isinstance(formula, StackFormula):
        from downslope.deep._export import Exporter

        raw, width = Exporter(graph, formula).raw_predictions(), formula.stack.graph.output.channels
        formula = Formula([], formula.link, outputs=formula.outputs, is_flat=width == 1)
    else:
        raw, width = _raw_predictions(graph, formula), len(formula.layers[-1][1])
    if is_classifier(model):
        _add_labels(graph, raw, width, formula.link, model.classes_)
    else:
        _add_numbers(graph, raw, width, formula)
    return graph.model(type(model).__name__)


def _raw_predictions(graph: Graph, formula: Formula) -> str:
    values, dtype = graph.cast("X", np.float64), formula.layers[0][0].dtype
    if formula.inputs is not None:  # in float64, or a large offset would swamp its column
        values = graph("Mul", graph("Sub", values, formula.inputs.centre), formula.inputs.factor)
    values = graph.cast(values, dtype)
    for depth, (weights, biases) in enumerate(formula.layers):
        if depth and formula.activation == "hard_sigmoid":  # ONNX Runtime's has no float64
            sixth, half, zero, one = np.array([1 / 6, 0.5, 0, 1], dtype)
            values = graph("Clip", graph("Add", graph("Mul", values, sixth), half), zero, one)
        elif depth and formula.activation != "identity":
            values = graph(OPERATORS[formula.activation], values)
        values = graph("Gemm", values, weights, biases)
    return graph.cast(values, np.float64)


def _tree_sums(graph: Graph, formula: TreeFormula) -> str:
    """ONNX gives a leaf one number. Where ours have several, that is the leaf's row in a table."""
    trees, outputs = formula.trees, len(formula.start)
    tree_of = np.arange(len(trees)).repeat(trees.sizes)
    is_leaf, roots = trees.children == 0, trees.roots[:-1]
    is_node = ~is_leaf
    is_node[roots] = True  # a lone leaf is both sides of a node
    nodes = np.flatnonzero(is_node)
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(is_node)) - 1
    yes = roots[tree_of[nodes]] + trees.children[nodes]
    no, missing_yes = yes + ~is_leaf[nodes], trees.missing_left[nodes]
    modes, members = np.full(len(nodes), AT_MOST, np.uint8), []
    for i in np.flatnonzero(formula.schema.categorical[trees.columns[nodes]] & ~is_leaf[nodes]):
        # The levels that part from the missing cells, so that an unseen one goes with those.
        names = formula.schema.levels[trees.columns[nodes[i]]]
        cells = range(len(names)) if any(type(name) is str for name in names) else names
        apart = trees.levels_sent_right(nodes[i])[: len(names)] == missing_yes[i]
        members += [*np.array(cells, np.float32)[apart], np.nan]
        yes[i], no[i] = (no[i], yes[i]) if missing_yes[i] else (yes[i], no[i])
        modes[i], missing_yes[i] = MEMBER, False
    is_direct, values = trees.values.shape[1] == 1, trees.values[is_leaf]
    targets = outputs if is_direct else len(trees)
    found = graph(
        "TreeEnsemble",
        graph.cast("X", np.float64),
        domain="ai.onnx.ml",
        n_targets=targets,
        tree_roots=(np.cumsum(is_node)[roots] - 1).tolist(),
        nodes_featureids=trees.columns[nodes].tolist(),
        nodes_modes=graph.tensor(modes),
        nodes_splits=graph.tensor(trees.thresholds[nodes]),
        nodes_truenodeids=numbers[yes].tolist(),
        nodes_trueleafs=(1 * is_leaf[yes]).tolist(),
        nodes_falsenodeids=numbers[no].tolist(),
        nodes_falseleafs=(1 * is_leaf[no]).tolist(),
        nodes_missing_value_tracks_true=(1 * missing_yes).tolist(),
        leaf_targetids=(tree_of[is_leaf] % targets).tolist(),
        leaf_weights=graph.tensor(values[:, 0] if is_direct else 1.0 * numbers[is_leaf]),
        membership_values=graph.tensor(np.array(members, float)) if members else None,
    )
    if not is_direct:
        by_tree = graph("Gather", values, graph.cast(found, np.int64))
        found = graph("ReduceSum", by_tree, np.array([1], np.int64), keepdims=0)
    return graph("Add", found, formula.start)


def _add_numbers(graph: Graph, values: str, width: int, formula: Formula) -> None:
    if formula.link == "exp":
        values = graph("Exp", values)
    if formula.outputs is not None:
        values = graph("Add", graph("Div", values, formula.outputs.factor), formula.outputs.centre)
    if formula.is_flat:
        graph.output("predictions", graph("Squeeze", values, np.array([-1], np.int64)), np.float64)
    else:
        graph.output("predictions", values, np.float64, width)


def _add_labels(graph: Graph, raw: str, width: int, link: str, classes: Array) -> None:
    if link == "multilabel":
        graph.output("labels", graph.cast(graph("Greater", raw, 0.0), np.int64), np.int64, width)
        graph.output("probabilities", graph("Sigmoid", raw), np.float64, width)
        return
    scores = graph("Mul", raw, [0.0, 1.0]) if width < len(classes) else raw
    labels = _portable(classes)
    choices = graph("ArgMax", scores, axis=-1, keepdims=0)
    graph.output("labels", graph("Gather", labels, choices), labels.dtype)
    if link == "margin":
        graph.output("scores", raw, np.float64, width)
        return
    if link == "shares":
        graph.output("probabilities", raw, np.float64, width)
        return
    if link == "clipped":
        both = graph("Mul", raw, [-1.0, 1.0]) if width == 1 else raw
        chances = graph("Add", graph("Add", graph("Clip", both, -1.0, 1.0), 1.0), TRACE)
        shares = graph("LpNormalization", chances, p=1)
        graph.output("probabilities", shares, np.float64, len(classes))
        return
    if link == "one_vs_rest":  # each log sigmoid, as min(z, 0) - log(1 + exp(-|z|))
        small = graph("Exp", graph("Neg", graph("Abs", raw)))
        scores = graph("Sub", graph("Min", raw, 0.0), graph("Log", graph("Add", small, 1.0)))
    graph.output("probabilities", graph("Softmax", scores, axis=-1), np.float64, len(classes))


def _portable(classes: Array) -> Array:
    if classes.dtype.kind in "biuf":
        return classes
    if all(isinstance(label, str) for label in classes):
        return np.array([str(label) for label in classes], object)
    raise ValueError(f"ONNX holds labels that are numbers or text, and not {classes[0]!r}.")
