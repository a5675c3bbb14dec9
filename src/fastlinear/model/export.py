"""A model as an ONNX graph in float64, which sums each feature's contribution to the scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from onnx import TensorProto, helper, numpy_helper

from fastlinear.base.archive import FilePath, atomic_write
from fastlinear.base.arrays import Floats
from fastlinear.base.errors import SettingsError
from fastlinear.base.extras import require_extra
from fastlinear.base.wording import listed
from fastlinear.features import cells
from fastlinear.features.categories import JOINT, Category
from fastlinear.features.numbers import Bins, Number
from fastlinear.model.explanation import unused_name
from fastlinear.model.table_inputs import TableInputs
from fastlinear.readers.formats import VowpalWabbit
from fastlinear.readers.options import ReadOptions
lazy from fastlinear.problem.losses import named_loss

if TYPE_CHECKING:
    from fastlinear.model.model import Model

ML = "ai.onnx.ml"
# Old enough for the runtimes that are in service.
OPSETS, IR_VERSION = frozendict({"": 17, ML: 2}), 8


def write_onnx(model: Model, path: FilePath) -> None:
    require_extra("onnx")
    graph = _Graph()
    if isinstance(model.inputs, TableInputs):
        terms = _table_terms(graph, model.inputs, model.coef.T)
    elif model.inputs.kind == VowpalWabbit.name:
        raise SettingsError(
            "ONNX cannot hash the names in Vowpal Wabbit text. Score with fastlinear predict."
        )
    else:
        matrix = graph.input("features", TensorProto.DOUBLE, model.inputs.n_features)
        terms = iter([graph.apply("MatMul", matrix, model.coef.T)])
    scores: Any = model.intercept
    for term in terms:
        scores = graph.apply("Add", term, scores)
    _add_outputs(graph, model, scores)
    with atomic_write(path) as file:
        file.write(graph.serialised())


class _Graph:
    """A value is the name of a tensor or, for a constant, anything that NumPy takes for an array."""

    def __init__(self) -> None:
        self.inputs: dict[tuple[str, int], Any] = {}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self.names: set[str] = set()

    def _named(self, name: str) -> str:
        self.names.add(name := unused_name(name, self.names))
        return name

    def input(self, column: str, kind: int, width: int = 1) -> str:
        if (column, kind) not in self.inputs:
            self.inputs[column, kind] = helper.make_tensor_value_info(
                self._named(column), kind, ["rows", width]
            )
        return self.inputs[column, kind].name

    def apply(self, operator: str, *values: Any, **attributes: Any) -> str:
        result = self._named(f"fastlinear/{len(self.names)}")
        self.nodes.append(helper.make_node(operator, list(map(self._tensor, values)), [result], **attributes))
        return result

    def _tensor(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(
            numpy_helper.from_array(np.asarray(value), self._named(f"fastlinear/{len(self.names)}"))
        )
        return self.constants[-1].name

    def look_up(self, value: str, table: dict[Any, int], default: int) -> str:
        keys = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
        found = {keys: list(table), "values_int64s": list(table.values()), "default_int64": default}
        return self.apply("LabelEncoder", value, domain=ML, **found)

    def pick_rows(self, table: Floats, places: str) -> str:
        """Return a row of the table for each place. The one past its end is zeros."""
        padded = np.vstack([table, np.zeros(table.shape[1])])
        return self.apply("Gather", padded, self.apply("Reshape", places, [-1]))

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name := self._named(name)]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))

    def serialised(self) -> bytes:
        graph = helper.make_graph(
            self.nodes, "fastlinear", list(self.inputs.values()), self.outputs, self.constants
        )
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        proto = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fastlinear"
        )
        return proto.SerializeToString()


def _table_terms(graph: _Graph, inputs: TableInputs, weights: Floats) -> Iterator[str]:
    featuriser = inputs.featuriser
    if refused := [item for item in featuriser.features if not isinstance(item, Number | Bins | Category)]:
        names = listed(f"{feature.label!r} ({feature.kind})" for feature in refused)
        raise SettingsError(
            f"ONNX cannot express {names}. Train without them, or score with fastlinear predict."
        )
    markers = cells.markers(
        ReadOptions(missing=None if featuriser.missing is None else (*featuriser.missing,))
    )
    for feature, span in inputs.spans():
        if isinstance(feature, Category):
            yield graph.pick_rows(weights[span], _level(graph, feature, markers))
            continue
        assert isinstance(feature, Number | Bins)
        x = graph.input(feature.column, TensorProto.DOUBLE)
        absent = graph.apply("IsNaN", x)
        for marker in sorted(markers):
            if (number := cells.read_number(marker, None)) is not None:
                absent = graph.apply("Or", absent, graph.apply("Equal", x, number))
        if isinstance(feature, Number):
            known = graph.apply(
                "Mul", graph.apply("Sub", x, feature.centre), weights[span][0] / feature.scale
            )
        else:
            passed = graph.apply("GreaterOrEqual", x, [*feature.edges, np.inf])
            place = graph.apply("ReduceSum", graph.apply("Cast", passed, to=TensorProto.INT64), [1])
            known = graph.pick_rows(weights[span], place)
        yield graph.apply("Where", absent, weights[span][-1] * feature.indicator, known)
    if featuriser.offset:
        yield graph.input(featuriser.offset, TensorProto.DOUBLE)
    if featuriser.exposure:
        yield graph.apply("Log", graph.input(featuriser.exposure, TensorProto.DOUBLE))


def _level(graph: _Graph, feature: Category, markers: frozenset[str]) -> str:
    """Number the values of each input, and look up the number of their combination."""
    combinations = [key.split(JOINT) for key in feature.positions]
    keys, combined = [0] * len(combinations), ""
    for place, column in enumerate(feature.inputs):
        values = dict.fromkeys(["", *(combination[place] for combination in combinations)])
        codes = {value: code for code, value in enumerate(values)}
        spelt = dict.fromkeys(sorted(markers), 0) | codes
        # Reading a table trims the space that often follows a comma, and the ".0" of a whole number.
        spelt = {f"{value}.0": code for value, code in spelt.items() if value.lstrip("-").isdecimal()} | spelt
        spelt |= {f" {value}": code for value, code in spelt.items()}
        code = graph.look_up(graph.input(column, TensorProto.STRING), spelt, len(codes))
        radix = len(codes) + 1
        combined = graph.apply("Add", graph.apply("Mul", combined, radix), code) if place else code
        keys = [key * radix + codes[values[place]] for key, values in zip(keys, combinations, strict=True)]
    if max(keys) >= 2**63:
        raise SettingsError(f"ONNX cannot number the combinations of {feature.label!r}. Cross fewer columns.")
    return graph.look_up(combined, dict(zip(keys, feature.positions.values(), strict=True)), feature.width)


def _add_outputs(graph: _Graph, model: Model, scores: str) -> None:
    def both_sides(odds: str) -> str:
        return odds if len(model.coef) > 1 else graph.apply("Mul", odds, [0.0, 1.0])

    if model.classes is None:
        mean = graph.apply("Exp", scores) if named_loss(model.loss).log_link else scores
        graph.output("prediction", graph.apply("Reshape", mean, [-1]), np.float64)
        return
    labels = model.classes.astype(object) if model.classes.dtype.kind == "U" else model.classes
    best = graph.apply("ArgMax", both_sides(scores), axis=1, keepdims=0)
    graph.output("prediction", graph.apply("Gather", labels, best), labels.dtype)
    if model.gives_probabilities:
        odds = scores
        if model.platt is not None:
            odds = graph.apply("Add", graph.apply("Mul", scores, model.platt[0]), model.platt[1])
        if model.platt is not None and len(model.coef) > 1:
            odds = graph.apply("Log", graph.apply("Max", graph.apply("Sigmoid", odds), np.finfo(float).tiny))
        graph.output(
            "probabilities", graph.apply("Softmax", both_sides(odds), axis=1), np.float64, len(labels)
        )
    graph.output("scores", scores, np.float64, len(model.coef))
