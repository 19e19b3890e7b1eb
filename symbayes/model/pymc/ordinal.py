"""Finds an ordinal regression in a categorical variable, which is all that PyMC keeps of one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product

from pymc import OrderedLogistic, OrderedProbit
from pytensor.graph.basic import Constant, equal_computations

from symbayes.model.pymc.tensors import Tensor, kind_of

# The operations of either formula lie within this many nodes of its result.
NEAREST_NODES = 200


def ordinal_of(probs: Tensor) -> tuple[str, Tensor, Tensor, Tensor | None] | None:
    """The family, predictor, cuts and scale from which PyMC builds exactly these probabilities."""
    if (top := _operation(probs)) not in ("Sub", "Exp"):
        return None
    near = list(islice(_ancestors(probs), NEAREST_NODES))
    divisors = (node.owner.inputs[1] for node in near if _operation(node) == "TrueDiv")
    scales = list(dict.fromkeys(scale for divisor in divisors for scale in _unshuffled(divisor)))
    for node in (node for node in near if _operation(node) == "Sub"):
        etas, cutpoints = (list(_unshuffled(side)) for side in node.owner.inputs[:: -1 if top == "Sub" else 1])
        # The predictor was given a last axis, to meet that of the cuts.
        for eta, cuts in product(etas[1:], cutpoints):
            if not cuts.ndim or max(eta.ndim + 1, cuts.ndim) != probs.ndim:
                continue
            if top == "Sub" and equal_computations([OrderedLogistic.compute_p(eta, cuts)], [probs]):
                return "OrderedLogistic", eta, cuts, None
            for scale in scales if top == "Exp" else ():
                # A plain number gives another graph than the constant that it becomes.
                forms = [scale, scale.data.item()] if not scale.ndim and isinstance(scale, Constant) else [scale]
                if any(equal_computations([OrderedProbit.compute_p(eta, cuts, form)], [probs]) for form in forms):
                    return "OrderedProbit", eta, cuts, scale
    return None


def _operation(tensor: Tensor) -> str:
    return type(getattr(tensor.owner and tensor.owner.op, "scalar_op", None)).__name__


def _unshuffled(tensor: Tensor) -> Iterator[Tensor]:
    yield tensor
    if kind_of(tensor) == "DimShuffle":
        yield from _unshuffled(tensor.owner.inputs[0])


def _ancestors(tensor: Tensor) -> Iterator[Tensor]:
    """The nearest first."""
    found = [tensor]
    for node in found:
        yield node
        found += [part for part in dict.fromkeys(node.owner.inputs if node.owner else ()) if part not in found]
