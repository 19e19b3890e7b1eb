"""One entry of a PyTensor variable, as model text. Indices are text too, and count from 1."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import count, islice
from typing import Any

import numpy as np

from symbayes.errors import UnsupportedError
from symbayes.model.tokens import as_name

Tensor = Any
Indices = Sequence[str]

_SCALAR = {
    **{name: f"{name.lower()}({{0}})" for name in ("Exp", "Log", "Log1p", "Expm1", "Sqrt", "Abs", "Sign", "Floor")},
    **{
        name: f"{name.lower()}({{0}})" for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Erf", "Erfc", "Gamma")
    },
    **{f"Arc{name}": f"a{name.lower()}({{0}})" for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")},
    **{name: f"({{0}} {sign} {{1}})" for name, sign in {"LT": "<", "LE": "<=", "GT": ">", "GE": ">="}.items()},
    **{name: f"({{0}} {sign} {{1}})" for name, sign in {"EQ": "==", "NEQ": "!=", "Sub": "-", "TrueDiv": "/"}.items()},
    **dict.fromkeys(("Maximum", "ScalarMaximum"), "max({0}, {1})"),
    **dict.fromkeys(("Minimum", "ScalarMinimum"), "min({0}, {1})"),
    "Pow": "({0}^{1})",
    "Neg": "(-{0})",
    "Sqr": "({0}^2)",
    "Reciprocal": "(1 / {0})",
    "Ceil": "ceiling({0})",
    "Log2": "(log({0}) / log(2))",
    "Log10": "(log({0}) / log(10))",
    "Sigmoid": "expit({0})",
    "Softplus": "log1p(exp({0}))",
    "Log1mexp": "log1p(-exp({0}))",
    "Erfcx": "(exp({0}^2) * erfc({0}))",
    "GammaLn": "lgamma({0})",
    "Psi": "digamma({0})",
    "Clip": "min(max({0}, {1}), {2})",
    "Identity": "{0}",
}
_JOINED = {"Add": " + ", "Mul": " * "}
_REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Max": "max", "Min": "min"}
_UNCHANGED = {"ViewOp", "DeepCopyOp", "SpecifyShape", "Assert", "CheckAndRaise", "CheckParameterValue"}
_UNCHANGED |= {"TensorFromScalar", "ScalarFromTensor"}
# For each operation that only moves entries about, the inputs that they come from.
_MOVES = {
    **dict.fromkeys(("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "Alloc"), slice(1)),
    **dict.fromkeys(("Repeat", "ExtractDiag"), slice(1)),
    **dict.fromkeys(("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"), slice(2)),
    **dict.fromkeys(("MakeVector", "Join"), slice(None)),
}


def kind_of(tensor: Tensor) -> str:
    op = tensor.owner.op if tensor.owner else None
    return type(getattr(op, "core_op", op)).__name__


def literal(value: Any) -> str:
    """A float stands for the shortest decimal that gives it, which is what was typed."""
    number = value.item()
    if number != number:
        raise UnsupportedError("a constant is NaN")
    text = str(int(number)) if abs(number) < 2**53 and number == int(number) else repr(number)
    return f"({text})" if number < 0 else text


class Tensors:
    def __init__(self, named: Sequence[Tensor]) -> None:
        self.taken: set[str] = set()
        self._looped: set[str] = set()
        self.in_use: set[str] = set()
        self.names = {tensor: self.fresh(tensor.name) for tensor in named}
        self.values: dict[str, np.ndarray] = {}
        self.declarations: list[str] = []
        self._data: dict[Any, str] = {}
        self.example, self.is_random = cache(self._example), cache(self._is_random)

    def fresh(self, wanted: str) -> str:
        stem = as_name(wanted)
        self.taken.add(
            name := next(n for k in count(1) if (n := stem + f"_{k}" * (k > 1)) not in self.taken | self._looped)
        )
        return name

    def indices(self, number: int) -> list[str]:
        """Names for loops, which neither the model nor the statement in hand uses."""
        names = (f"{letter}{k or ''}" for k in count() for letter in "ijkl")
        found = list(islice((name for name in names if name not in self.taken and name not in self.in_use), number))
        self.in_use.update(found)
        self._looped.update(found)
        return found

    def data(self, array: np.ndarray, wanted: str) -> str:
        if (key := (array.shape, array.dtype, array.tobytes())) not in self._data:
            self.values[name := self.fresh(wanted)] = array
            self._data[key] = name
        return self._data[key]

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return np.shape(self.example(tensor))

    def _is_random(self, tensor: Tensor) -> bool:
        if tensor.owner is None or kind_of(tensor) in ("Shape", "Shape_i"):
            return False
        return hasattr(tensor.owner.op, "ndim_supp") or any(map(self.is_random, tensor.owner.inputs))

    def _example(self, tensor: Tensor) -> Any:
        """A constant's value, or an array of a random tensor's shape."""
        if tensor.owner is None:
            return tensor.get_value() if hasattr(tensor, "get_value") else tensor.data
        if hasattr(tensor.owner.op, "ndim_supp"):
            shape = tensor.type.shape if None not in tensor.type.shape else tensor.shape.eval(mode="FAST_COMPILE")
            return np.zeros(shape, tensor.dtype)
        if self.is_random(tensor) and None not in getattr(tensor.type, "shape", [None]):
            return np.zeros(tensor.type.shape, tensor.dtype)
        return self._performed(tensor, list(map(self.example, tensor.owner.inputs)))

    def _performed(self, tensor: Tensor, inputs: list[Any]) -> Any:
        outputs: list[list[Any]] = [[None] for _ in tensor.owner.outputs]
        with np.errstate(all="ignore"):
            tensor.owner.op.perform(
                tensor.owner, [x.copy() if isinstance(x, np.ndarray) else x for x in inputs], outputs
            )
        return outputs[tensor.index][0]

    def at(self, tensor: Tensor, indices: Indices) -> str:
        """The indices broadcast: the last ones are used, and any along an axis of length 1 is 1."""
        shape = self.shape(tensor)
        own = [
            "1" if size == 1 else index for index, size in zip(indices[len(indices) - len(shape) :], shape, strict=True)
        ]
        return indexed(self.names[tensor], own) if tensor in self.names else self.formula(tensor, own)

    def formula(self, tensor: Tensor, at: Indices) -> str:
        kind, node = kind_of(tensor), tensor.owner
        # Arithmetic on constants is kept, since PyTensor would round it, at times to float32.
        if kind == "Elemwise" and (text := self._elementwise(tensor, at)):
            return text
        if kind == "DimShuffle":
            places = dict(zip(node.op.new_order, at, strict=True))
            return self.at(node.inputs[0], [places.get(axis, "1") for axis in range(node.inputs[0].ndim)])
        if kind in _UNCHANGED:
            return self.at(node.inputs[0], at)
        if not self.is_random(tensor):
            return self.constant(np.asarray(self.example(tensor)), at, tensor.name or "c")
        if kind in _MOVES and getattr(node.op, "set_instead_of_inc", True):
            return self._moved(tensor, at)
        shape = self.shape(node.inputs[0]) if hasattr(node.inputs[0], "ndim") else ()
        if kind in _REDUCTIONS:
            axes = range(len(shape)) if node.op.axis is None else sorted(axis % len(shape) for axis in node.op.axis)
            return self._reduced(_REDUCTIONS[kind], node.inputs[0], at, dict.fromkeys(axes))
        if kind == "CumOp" and node.op.axis is not None and not hasattr(node.op, "core_op"):
            axis = node.op.axis % len(shape)
            word = "sum" if node.op.mode == "add" else "prod"
            return self._reduced(word, node.inputs[0], [*at[:axis], *at[axis + 1 :]], {axis: at[axis]})
        if kind == "Softmax" and node.op.axis is not None and np.size(node.op.axis) == 1:
            # Written out, the shares are seen to sum to 1.
            axis, logits = np.asarray(node.op.axis).item() % len(shape), node.inputs[0]
            terms = (self.at(logits, [*at[:axis], str(k + 1), *at[axis + 1 :]]) for k in range(shape[axis]))
            return f"(exp({self.at(logits, at)}) / ({' + '.join(f'exp({term})' for term in terms)}))"
        if kind == "Dot":
            return self._product(node.inputs[0], node.inputs[1], at)
        what = type(node.op.scalar_op).__name__ if kind == "Elemwise" else kind
        is_draw = hasattr(node.op, "ndim_supp")
        raise UnsupportedError(
            f"a draw from {what} is no variable of the model" if is_draw else f"there is no rule for {what}"
        )

    def constant(self, array: np.ndarray, at: Indices, name: str) -> str:
        """With the axes along which it does not change left out."""
        array = array[tuple(int(index) - 1 if index.isdigit() else slice(None) for index in at)]
        at = [index for index in at if not index.isdigit()]
        varies = [bool((array != array.take([0], axis)).any()) for axis in range(array.ndim)]
        array = array[tuple(slice(None) if flag else 0 for flag in varies)]
        at = [index for index, flag in zip(at, varies, strict=True) if flag]
        if not at:
            return literal(array)
        if array.dtype.kind == "i" and len(at) == 1 and (np.diff(array) == 1).all():
            return at[0] if array[0] == 1 else f"({at[0]} {'+' if array[0] > 1 else '-'} {abs(array[0] - 1)})"
        return indexed(self.data(array.astype(float if array.dtype.kind == "f" else int), name), at)

    def _elementwise(self, tensor: Tensor, at: Indices) -> str | None:
        name, inputs = type(tensor.owner.op.scalar_op).__name__, tensor.owner.inputs
        if name == "Second" or (name == "Cast" and np.can_cast(inputs[0].dtype, tensor.dtype, "same_kind")):
            return self.at(inputs[-1], at)
        if not self.is_random(tensor) and (tensor.dtype == "bool" or name == "Switch"):
            return None
        if name == "Switch":
            return f"({self.at(inputs[1], at)} if {self._condition(inputs[0], at)} else {self.at(inputs[2], at)})"
        if name in ("AND", "OR", "Invert") and tensor.dtype == "bool":
            parts = [self._condition(each, at) for each in inputs]
            return f"(not {parts[0]})" if name == "Invert" else f"({f' {name.lower()} '.join(parts)})"
        if name in _JOINED:
            return f"({_JOINED[name].join(self.at(each, at) for each in inputs)})"
        return _SCALAR[name].format(*(self.at(each, at) for each in inputs)) if name in _SCALAR else None

    def _condition(self, tensor: Tensor, at: Indices) -> str:
        is_test = kind_of(tensor) == "Elemwise" and tensor.dtype == "bool" and self.is_random(tensor)
        return self.at(tensor, at) if is_test and tensor not in self.names else f"({self.at(tensor, at)} != 0)"

    def _reduced(self, word: str, tensor: Tensor, at: Indices, ends: dict[int, str | None]) -> str:
        loops, outer, shape = dict(zip(ends, self.indices(len(ends)), strict=True)), iter(at), self.shape(tensor)
        text = self.at(tensor, [loops.get(axis) or next(outer) for axis in range(len(shape))])
        for axis, index in loops.items():
            text = f"{word}({text} for {index} in 1..{ends[axis] or shape[axis]})"
        return text

    def _product(self, left: Tensor, right: Tensor, at: Indices) -> str:
        (k,), size = self.indices(1), self.shape(left)[-1]
        batch, ends = at[: max(len(at) - 2, 0)], at[-2:]
        first = [*batch, ends[0], k] if left.ndim > 1 else [k]
        second = [*batch, k, ends[-1]] if right.ndim > 1 else [k]
        return f"sum({self.at(left, first)} * {self.at(right, second)} for {k} in 1..{size})"

    def _moved(self, tensor: Tensor, at: Indices) -> str:
        """The operation is run on the entries' own numbers, which shows where each one goes."""
        inputs = tensor.owner.inputs
        places = range(len(inputs))[_MOVES[kind_of(tensor)]]
        places = places[1:] if kind_of(tensor) == "Join" and not inputs[0].ndim else places  # PyTensor 2's axis
        if any(self.is_random(each) for place, each in enumerate(inputs) if place not in places):
            return self._picked(tensor, at)
        if np.dtype(tensor.dtype).itemsize < 4:
            raise UnsupportedError(f"there is no rule for {kind_of(tensor)} of {tensor.dtype}")
        numbered, starts = list(map(self.example, inputs)), [0]
        for place in places:
            starts.append(starts[-1] + np.size(numbered[place]))
            numbered[place] = np.arange(*starts[-2:], dtype=tensor.dtype).reshape(np.shape(numbered[place]))
        numbers = np.asarray(self._performed(tensor, numbered)).astype(int)
        numbers = numbers[tuple(int(index) - 1 if index.isdigit() else slice(None) for index in at)]
        at = [index for index in at if not index.isdigit()]
        sources, options = np.searchsorted(starts, numbers, "right"), []
        for source in (used := np.unique(sources)):
            own = inputs[places[source - 1]]
            positions = np.unravel_index(
                np.where(sources == source, numbers - starts[source - 1], 0), self.shape(own) or (1,)
            )
            options.append(
                self.at(own, [self.constant(np.asarray(p + 1), at, f"{own.name or 'entry'}_index") for p in positions])
            )
        if len(options) == 1:
            return options[0]
        return f"[{', '.join(options)}][{self.constant(np.searchsorted(used, sources) + 1, at, 'part')}]"

    def _picked(self, tensor: Tensor, at: Indices) -> str:
        """Along the first axis, by an unknown label."""
        whole, *picks = tensor.owner.inputs
        listed = getattr(tensor.owner.op, "idx_list", [None])
        if len(picks) != 1 or len(listed) != 1 or isinstance(listed[0], slice) or picks[0].dtype == "bool":
            raise UnsupportedError("an unknown index must be the only one, and the first")
        rank = len(self.shape(picks[0]))
        return self.at(whole, [f"({self.at(picks[0], at[:rank])} + 1)", *at[rank:]])


def indexed(name: str, indices: Indices) -> str:
    return f"{name}[{', '.join(indices)}]" if indices else name
