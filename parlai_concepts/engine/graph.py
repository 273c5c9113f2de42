"""Writes a network as an ONNX file, with its linear layers in int8."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

_BLOCK = 64  # the most inputs that are rotated together
_PAGE = 4096  # bytes. A weight that starts on a page is mapped, and not copied.
_OWN = "com.microsoft"  # the domain of ONNX Runtime's own operators

Inputs = Mapping[str, tuple[str, Sequence[int | str]]]  # each one's NumPy type, and its shape


class Graph:
    """Values go by name. `graph("Add", a, b)` adds a node, and gives the name of its result."""

    def __init__(self, path: Path) -> None:
        self._path, self._numbers = path, count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def __call__(self, operator: str, *inputs: str | ArrayLike | Tensor, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(
        self, results: int, operator: str, *inputs: str | ArrayLike | Tensor, **attributes: Any
    ) -> list[str]:
        """An input that is no name is a constant. `ort.` begins one of the runtime's operators."""
        from onnx.helper import make_node

        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        outputs = [f"{operator}{next(self._numbers)}" for _ in range(results)]
        own, _, operator = operator.rpartition(".")
        self._nodes.append(make_node(operator, names, outputs, domain=own and _OWN, **attributes))
        return outputs

    def linear(
        self, inputs: str, weight: Tensor, bias: Tensor | None = None, rotated: bool = True
    ) -> str:
        """`inputs @ weight.T + bias`. [rows, in] -> [rows, out]

        Each row of both factors is rounded by a scale of its own, so that no result depends on
        another row. A transformer's states have a few huge columns, which would leave the others
        no bits. So both are first `rotated` by a Hadamard matrix, which spreads those columns and
        keeps the product as it is (Ashkboos et al. 2024).
        """
        weight, width = weight.detach().float(), weight.shape[1]
        if rotated:
            rotation = _hadamard(min(_BLOCK, width & -width))
            weight = (weight.reshape(-1, len(rotation)) @ rotation).view(-1, width)
            blocks = self("Reshape", inputs, [-1, len(rotation)])
            inputs = self("Reshape", self("MatMul", blocks, rotation), [-1, width])
        # A row of zeros becomes NaN, which is rounded to some number and multiplied by 0 again.
        peaks = self("ReduceMax", self("Abs", inputs), axes=[1])
        step, zero = np.float32(1 / 127), np.uint8(128)
        rounded = self("QuantizeLinear", self("Div", inputs, peaks), step, zero)
        numbers, scales = rounded_rows(weight)
        whole, scales = numbers.to(torch.int8).T, scales[:, 0]
        product = self("ort.MatMulIntegerToFloat", rounded, whole, step, scales, zero)
        outputs = self("Mul", product, peaks)
        return outputs if bias is None else self("Add", outputs, bias)

    def save(self, inputs: Inputs, outputs: Mapping[str, str] | Sequence[str]) -> None:
        """:param outputs: values of float32. A mapping gives each a name of its own."""
        from onnx import TensorProto, helper

        renamed = {v: name for name, v in outputs.items()} if isinstance(outputs, Mapping) else {}
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
        given = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in inputs.items()
        ]
        made = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, self._path.stem, given, made, self._constants)
        sets = [helper.make_opsetid("", 17), helper.make_opsetid(_OWN, 1)]
        model = helper.make_model(graph, opset_imports=sets, ir_version=8)
        self._path.write_bytes(model.SerializeToString())

    def constant(self, value: ArrayLike | Tensor) -> str:
        """A large one goes to a file beside the graph's, which could hold only 2 GB."""
        from onnx import TensorProto, helper, numpy_helper

        if isinstance(value, Tensor):
            value = (value.detach().float() if value.is_floating_point() else value).numpy()
        array, name = np.asarray(value), f"constant{next(self._numbers)}"
        if array.nbytes <= 4 * _BLOCK**2:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location="EXTERNAL")
        with (path := self._path.with_suffix(".weights")).open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE))
            place = {"location": path.name, "offset": file.tell(), "length": array.nbytes}
            file.write(array.tobytes())
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name


def rounded_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and each row's scale [rows, 1]."""
    scales = rows.abs().amax(1, keepdim=True).clamp_min(1e-20) / 127
    return (rows / scales).round_(), scales


def _hadamard(size: int) -> Tensor:
    """Sylvester's, with rows of length 1. It is its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
    return F.normalize(matrix)
