"""Export to ONNX, with standard operators only."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from downslope import __version__
from downslope._formula import Formula
from downslope._memory import Array

if TYPE_CHECKING:
    import onnx

OPSET, IR_VERSION = 17, 8  # from 2022, so that older runtimes load it
OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "logistic": "Sigmoid", "tanh": "Tanh"}


class Graph:
    """Values are known by name. An operand that is not a name becomes a constant."""

    def __init__(self) -> None:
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

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _type(self, dtype: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        helper = self._onnx.helper
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(
            helper.make_tensor_value_info(name, self._type(dtype), ["rows", *shape])
        )

    def model(self, name: str, features: int) -> "onnx.ModelProto":
        helper = self._onnx.helper
        rows = helper.make_tensor_value_info("X", self._type(np.float32), ["rows", features])
        return helper.make_model(
            helper.make_graph(self._nodes, name, [rows], self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="downslope",
            producer_version=__version__,
        )


def to_onnx(model: Any) -> "onnx.ModelProto":
    """A graph from raw float32 rows, "X", to what the model predicts.

    A regressor gives "predictions". A classifier gives "labels" and "probabilities", or "scores" if
    it has no probabilities. Numbers come out in float64.
    """
    if not hasattr(model, "_formula"):
        raise TypeError(f"to_onnx takes downslope's linear models and MLPs, not {model!r}.")
    check_is_fitted(model)
    formula, graph = model._formula(), Graph()
    raw, width = _raw_predictions(graph, formula), len(formula.layers[-1][1])
    if is_classifier(model):
        _add_labels(graph, raw, width, formula.link, model.classes_)
    else:
        _add_numbers(graph, raw, width, formula)
    return graph.model(type(model).__name__, model.n_features_in_)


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


def _add_numbers(graph: Graph, values: str, width: int, formula: Formula) -> None:
    if formula.link == "exp":
        values = graph("Exp", values)
    if formula.outputs is not None:
        values = graph("Add", graph("Div", values, formula.outputs.factor), formula.outputs.centre)
    if formula.is_flat:
        graph.output("predictions", graph("Reshape", values, np.array([-1], np.int64)), np.float64)
    else:
        graph.output("predictions", values, np.float64, width)


def _add_labels(graph: Graph, raw: str, width: int, link: str, classes: Array) -> None:
    if link == "multilabel":
        graph.output("labels", graph.cast(graph("Greater", raw, 0.0), np.int64), np.int64, width)
        graph.output("probabilities", graph("Sigmoid", raw), np.float64, width)
        return
    scores = graph("Mul", raw, [0.0, 1.0]) if width < len(classes) else raw
    labels = _portable(classes)
    choices = graph("ArgMax", scores, axis=1, keepdims=0)
    graph.output("labels", graph("Gather", labels, choices), labels.dtype)
    if link == "margin":
        graph.output("scores", raw, np.float64, width)
        return
    if link == "one_vs_rest":  # each log sigmoid, as min(z, 0) - log(1 + exp(-|z|))
        small = graph("Exp", graph("Neg", graph("Abs", raw)))
        scores = graph("Sub", graph("Min", raw, 0.0), graph("Log", graph("Add", small, 1.0)))
    graph.output("probabilities", graph("Softmax", scores, axis=1), np.float64, len(classes))


def _portable(classes: Array) -> Array:
    if classes.dtype.kind in "biuf":
        return classes
    if all(isinstance(label, str) for label in classes):
        return np.array([str(label) for label in classes], object)
    raise ValueError(f"ONNX holds labels that are numbers or text, and not {classes[0]!r}.")
