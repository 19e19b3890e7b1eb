"""Evaluates Stan's expressions on symbols."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import signature

from sympy import Basic, Dummy, Expr, S, oo
from sympy.core.symbol import Str

from symbayes.errors import ModelError
from symbayes.model.limits import number as literal
from symbayes.model.outline import suggestion
from symbayes.model.scope import at as placed
from symbayes.model.stan.laws import DISTRIBUTIONS, SUFFIX, Laws, is_count
from symbayes.model.stan.syntax import Node, Unreadable
from symbayes.model.stan.tensors import Slice, Tensor, number, scalar, whole_number
from symbayes.model.stan.terms import TESTS, NeedsValues, Op, Range, at, conjuncts, negation, truth, weight
from symbayes.model.stan.variables import Sequenced, Variable, sequenced
from symbayes.model.tokens import Place
from symbayes.special import free

MOST_STEPS = 100_000
_COUNTING = ("size", "num_elements", "rows", "cols", "dims", "int_step", "to_int", "choose")
_OF_INTS = ("abs", "min", "max", "sum", "prod")
_CAUSES = {
    "solves a differential equation": ("ode_", "integrate_ode", "dae"),
    "solves an equation": ("algebra_solver", "solve_"),
    "takes a function as its argument": ("integrate_1d", "map_rect", "reduce_sum", "laplace_"),
    "sorts its argument": ("sort_", "rank", "quantile"),
    "is a law of Cholesky factors; write the correlation matrix, with lkj_corr": ("lkj_corr_cholesky",),
}


@dataclass
class Effect:
    """A term of the log density, or with `message` a condition on the data. It counts where its guard holds."""

    value: Expr
    guard: Expr
    plates: tuple[Range, ...]
    place: Place
    message: str = ""


class Evaluator(Laws):
    """A subclass runs statements, which the program's own functions hold."""

    def __init__(self) -> None:
        super().__init__()
        self.block, self.place, self.steps = "", Place(), 0
        self.scope: dict[str, Variable] = {}
        self.functions: dict[str, list[Node]] = {}
        self.guards: tuple[Expr, ...] = ()
        self.plates: tuple[Range, ...] = ()
        self.effects: list[Effect] = []
        self.sequences: list[Sequenced] = []
        self.scalars: set[Basic] = set()
        """The data that are single numbers."""
        self.wanted: set[Basic] = set()
        """Those whose values would make the model plainer."""

    def called(self, definition: Node, arguments: Sequence[Tensor]) -> Tensor | None:
        raise NotImplementedError

    def refusal(self, reason: str) -> ModelError:
        return self.place.error(reason, Unreadable)

    def unreadable(self, reason: str) -> Expr:
        return Op("?", Str(reason), self.place.line, self.place.column, Str(self.place.source))

    def record(self, value: Expr, message: str = "") -> None:
        guard = Op("and", *self.guards)
        self.effects.append(Effect(self.pruned(value, conjuncts(guard)), guard, self.plates, self.place, message))

    def require(self, condition: Expr, message: str) -> None:
        if (condition := self.test(condition)) is S.One:
            return
        if condition is S.Zero and not self.guards:
            raise ModelError(message)
        if self.block == "generated quantities":
            raise self.refusal(f"it cannot be shown that {message.replace(' must be ', ' are ')}")
        self.record(condition, message)

    def test(self, condition: Expr) -> Expr:
        """A condition, decided as far as it can be here."""
        condition = self.decided(truth(condition), conjuncts(Op("and", *self.guards)))
        if free(condition) <= self.scalars and self.block != "generated quantities":
            self.wanted |= free(condition)
        return condition

    @contextmanager
    def where(self, condition: Expr) -> Iterator[None]:
        outer, self.guards = self.guards, (*self.guards, *conjuncts(condition))
        try:
            yield
        finally:
            self.guards = outer

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        outer, self.place, self.steps = self.place, node.place if node.place.line else self.place, self.steps + 1
        if self.steps > MOST_STEPS:
            raise self.refusal(f"written out, the program has more than {MOST_STEPS:,} operations")
        try:
            with placed(self.place):
                yield
        except NeedsValues as need:
            need.place = need.place or self.place
            raise
        finally:
            self.place = outer

    def value(self, node: Node) -> Tensor:
        with self.at(node):
            return getattr(self, f"_{node.kind}")(*node.parts)

    def values(self, node: Node | None) -> list[Tensor]:
        return list(map(self.value, node.parts)) if node else []

    def variable(self, name: str) -> Variable:
        if name not in self.scope:
            raise ModelError(f"{name} is not declared{suggestion(name, self.scope)}")
        return self.scope[name]

    def _name(self, name: str) -> Tensor:
        if (variable := self.variable(name)).refusal:
            raise variable.refusal
        return variable.value(self)

    def _number(self, text: str) -> Tensor:
        return scalar(literal(text.replace("_", "")), text.replace("_", "").isdigit())

    def _string(self, text: str) -> Tensor:
        raise ModelError("a string stands only in print and reject")

    def _array(self, entries: Node) -> Tensor:
        if not (values := self.values(entries)):
            raise ModelError("an array needs at least one element")
        return replace(self.listed(values, values[0].kind), is_int=all(value.is_int for value in values))

    def _row(self, entries: Node) -> Tensor:
        if not (values := self.values(entries)):
            return Tensor(lambda _: S.Zero, (S.Zero,), "row_vector")
        if values[0].arrays or values[0].kind not in ("", "row_vector"):
            raise ModelError(f"[...] holds numbers or row vectors, not {values[0]}")
        return self.listed(values, "matrix" if values[0].shape else "row_vector")

    def _transpose(self, operand: Node) -> Tensor:
        return self.transposed(self.value(operand))

    def _signed(self, sign: str, operand: Node) -> Tensor:
        value = self.value(operand)
        if sign == "!":
            return scalar(negation(truth(number(value))), True)
        return value if sign == "+" else self.mapped(lambda x: -x, value, is_int=value.is_int)

    def _power(self, base: Node, sign: str, exponent: Node) -> Tensor:
        return self.operate(sign, self.value(base), self.value(exponent))

    def _infix(self, first: Node, *rest: Node | str) -> Tensor:
        found = self.value(first)
        for sign, operand in zip(map(str, rest[::2]), rest[1::2], strict=True):
            assert isinstance(operand, Node)
            # The right side of && and || is reached only where the left leaves the matter open.
            going_on = S.One if sign not in ("&&", "||") else truth(number(found))
            if (going_on := self.decided(negation(going_on) if sign == "||" else going_on)) is S.Zero:
                return scalar(int(sign == "||"), True)
            with self.where(going_on):
                found = self.operate(sign, found, self.value(operand))
        return found

    def _choice(self, condition: Node, chosen: Node, other: Node) -> Tensor:
        test, options = self.test(number(self.value(condition))), []
        for when, node in ((test, chosen), (negation(test), other)):
            if when is not S.Zero:
                with self.where(when):
                    options.append((when, self.value(node)))
        found = self.chosen(options)
        # The branch that is not taken still makes the result real.
        return (
            replace(found, is_int=self._is_int(other if test else chosen)) if test.is_Number and found.is_int else found
        )

    def _is_int(self, node: Node) -> bool:
        """Of an expression that is not to be evaluated."""
        parts = [part for part in node.parts if isinstance(part, Node)]
        match node.kind, node.parts:
            case "name", (name,):
                return self.variable(name).form.is_int
            case "number", _:
                return self.value(node).is_int
            case "call", (name, *_) if name in self.functions:
                return self.functions[name][0].parts[0].parts[-1] == "int"
            case "call", (name, arguments, _):
                return name in _COUNTING or (name in _OF_INTS and self._is_int(arguments))
            case ("infix", (_, sign, *_)) | ("signed", (sign, _)) if sign in (*TESTS, "&&", "||", "!"):
                return True
        parts = parts[:1] if node.kind == "indexed" else parts[1:] if node.kind == "choice" else parts
        return node.kind not in ("power", "row") and all(map(self._is_int, parts))

    def indices(self, nodes: Sequence[Node]) -> list[Tensor | Slice]:
        def read(node: Node) -> Tensor | Slice:
            if node.kind != "span":
                return self.value(node)
            return Slice(*(end and whole_number(self.value(end)) for end in node.parts or (None, None)))

        return list(map(read, nodes))

    def _indexed(self, base: Node, *indices: Node) -> Tensor:
        return self.indexed(self.value(base), self.indices(indices))

    def own_function(self, name: str, arguments: Sequence[Tensor]) -> Node | None:
        """The definition that takes these arguments with the fewest ints made real."""

        def promotions(definition: Node) -> int | None:
            wanted = [each.parts[0] for each in definition.parts if isinstance(each, Node) and each.kind == "argument"]
            pairs = list(zip(map(form_of, wanted), arguments, strict=False))
            fits = all((form.kind, form.arrays) == (a.kind, a.arrays) and a.is_int >= form.is_int for form, a in pairs)
            return sum(a.is_int > form.is_int for form, a in pairs) if fits and len(wanted) == len(arguments) else None

        fitting = [(count, each) for each in self.functions.get(name, ()) if (count := promotions(each)) is not None]
        return min(fitting, key=lambda pair: pair[0])[1] if fitting else None

    def _call(self, name: str, before: Node, after: Node | None) -> Tensor:
        for cause, starts in _CAUSES.items():
            if name.startswith(starts) and name not in self.functions:
                raise self.refusal(f"{name} {cause}, and is not read")
        if (found := self.call(name, self.values(before) + self.values(after))) is None:
            raise ModelError(f"{name} returns no value")
        return found

    def call(self, name: str, arguments: list[Tensor], ends: tuple[Expr, Expr] = (-oo, oo)) -> Tensor | None:
        name = name.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
        if definition := self.own_function(name, arguments):
            return self.called(definition, arguments)
        if (match := SUFFIX.fullmatch(name)) and match[1] in DISTRIBUTIONS:
            return self._of_distribution(match[1], match[2], arguments, ends)
        if function := self.built_in(name, len(arguments)):
            try:
                signature(function).bind(*arguments)
            except TypeError:
                raise ModelError(f"{name} does not take {len(arguments)} arguments") from None
            return function(*arguments)
        if name in self.functions:
            raise ModelError(f"no function {name} takes ({', '.join(map(str, arguments))})")
        cause = next((cause for cause, starts in _CAUSES.items() if name.startswith(starts)), None)
        counted = f"{name} with {len(arguments)} argument{'s' * (len(arguments) != 1)}"
        raise self.refusal(f"{name} {cause}, and is not read" if cause else f"the function {counted} is not read")

    def _of_distribution(self, name: str, suffix: str, arguments: list[Tensor], ends: tuple[Expr, Expr]) -> Tensor:
        if suffix == "rng":
            return self._drawn(name, arguments)
        form = {"lccdf": "sf", "lcdf": "cdf", "cdf": "cdf"}.get(suffix, "logpdf")
        found = self.density(name, form, arguments, ends)
        return scalar(weight(found) if suffix == "cdf" else found)

    def _drawn(self, name: str, arguments: list[Tensor]) -> Tensor:
        """A new random variable, with an axis for each loop round it."""
        if self.block != "generated quantities":
            raise self.refusal("a random number is read only in generated quantities")
        laws, shape = self.laws(name, arguments)
        symbol = Dummy("draw", **{"integer": True} if is_count(name) else {})
        axes = [self.span(1, size) for size in laws.shape]
        law = self.pruned(laws.entry(*(axis.variable for axis in axes)))
        self.sequences.append(replace(sequenced(self, symbol, self.plates, axes, law, self.place), sign="~"))
        outer = [span.variable - span.lower + 1 for span in self.plates]
        kind = "" if is_count(name) else ("", "vector", "matrix")[len(shape)]
        return Tensor(lambda *place: at(symbol, *outer, *place), (*laws.shape, *shape), kind, is_count(name))


def form_of(unsized: Node) -> Tensor:
    """The type of a function's argument or result, with nothing for sizes."""
    *commas, base = unsized.parts
    if base not in ("int", "real", "vector", "row_vector", "matrix"):
        raise unsized.place.error(f"a function does not take or return {base} here", Unreadable)
    kind = "" if base in ("int", "real") else base
    rank = len(commas) + {"": 0, "matrix": 2}.get(kind, 1)
    return Tensor(lambda: S.Zero, (S.Zero,) * rank, kind, base == "int")
