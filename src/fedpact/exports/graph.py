"""Write an ONNX graph as one would write NumPy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DOUBLE, FLOAT, WHOLE, TEXT = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 5}
_ROWS_AT_ONCE = 512


def tensor(values: Any, dtype: Any = None) -> Any:
    """A constant, or an operator's attribute."""
    array = np.asarray(values, dtype)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array)


@dataclass(frozen=True, eq=False)
class Wire:
    """What a node gives. Beside it, a Python float is a double and an int has 64 bits."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Wire":
        """The operator `kind`, with this as its first input."""
        return self.graph.node(kind, [self, *others], **attributes)[0]

    def cast(self, to: int) -> "Wire":
        """As another type."""
        return self.op("Cast", to=to)

    def where(self, then: Any, otherwise: Any) -> "Wire":
        """As `numpy.where`."""
        return self.op("Where", then, otherwise)

    def pick(self, table: Any) -> "Wire":
        """`table[self]`."""
        return self.graph.node("Gather", [table, self])[0]

    def column(self, place: int | Sequence[int]) -> "Wire":
        """`self[:, place]`."""
        return self.op("Gather", place, axis=1)

    def upright(self) -> "Wire":
        """`self[:, None]`."""
        return self.op("Unsqueeze", [1])

    def refusing(self, bad: "Wire", why: str) -> "Wire":
        """The same, unless any of `bad` is true. The runtime then stops, and names a node that is called `why`."""
        index = bad.cast(WHOLE).op("ReduceSum", keepdims=0)
        return self + self.graph.node("Gather", [[0.0], index], label=why)[0]

    def __add__(self, other: Any) -> "Wire":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Wire":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Wire":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Wire":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Wire":
        return self.op("MatMul", other)

    def __lt__(self, other: Any) -> "Wire":
        return self.op("Less", other)

    def __gt__(self, other: Any) -> "Wire":
        return self.op("Greater", other)

    def __and__(self, other: Any) -> "Wire":
        return self.op("And", other)

    def __or__(self, other: Any) -> "Wire":
        return self.op("Or", other)

    def __invert__(self) -> "Wire":
        return self.op("Not")


def side_by_side(blocks: Sequence[Wire]) -> Wire:
    """As `numpy.hstack`."""
    return blocks[0].op("Concat", *blocks[1:], axis=1)


@dataclass
class Graph:
    """Its parts so far. One inside another shares its `numbers`, so that no name is used twice."""

    numbers: Iterator[int] = field(default_factory=count)
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)

    def _name(self) -> str:
        return f"fedpact/{next(self.numbers)}"

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Wire):
            return value.name
        constant = tensor(value)
        constant.name = self._name()
        self.constants.append(constant)
        return str(constant.name)

    def node(
        self, kind: str, inputs: Sequence[Any], *, results: int = 1, label: str | None = None, **attributes: Any
    ) -> list[Wire]:
        """Add one. An input that is no `Wire` becomes a constant."""
        names = [self._name() for _ in range(results)]
        self.nodes.append(helper.make_node(kind, list(map(self._name_of, inputs)), names, label, **attributes))
        return [Wire(self, name) for name in names]

    def input(self, name: str, kind: int, shape: Sequence[int] = (), about: str = "") -> Wire:
        """`shape` is that of one row."""
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape], about))
        return Wire(self, name)

    def output(self, name: str, value: Wire, kind: int, shape: Sequence[int] = ()) -> None:
        """If an input has that `name`, it gets an underscore."""
        while name in {one.name for one in self.inputs}:
            name += "_"
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def proto(self, name: str) -> Any:
        """As ONNX stores it."""
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)

    def in_parts(self, rows: Wire, width: int, function: Callable[[Wire], Wire], outputs: int) -> Wire:
        """`function` of a few `rows` at a time, so that what it works with stays small. Both are tables of doubles."""
        body = Graph(self.numbers)
        body.inputs.append(helper.make_tensor_value_info(name := body._name(), DOUBLE, [None, width]))
        body.outputs.append(helper.make_tensor_value_info(function(Wire(body, name)).name, DOUBLE, [None, outputs]))
        length = rows.op("Shape", end=1)
        size = (length + 1).op("Min", [_ROWS_AT_ONCE])
        pads = self.node("Concat", [[0, 0], size - length.op("Mod", size), [0]], axis=0)[0]
        parts = rows.op("Pad", pads).op("Reshape", self.node("Concat", [[-1], size, [width]], axis=0)[0])
        found = parts.op("Scan", body=body.proto("part"), num_scan_inputs=1)
        return found.op("Reshape", [-1, outputs]).op("Slice", [0], length, [0])
