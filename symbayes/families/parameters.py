"""Parameters as data. One declaration drives the checks, the reference page and the tests' examples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sympy import Add, Basic, Dummy, Expr, Integer, MatrixBase, MatrixExpr, S, Sum, Tuple, oo

from symbayes.families.arguments import as_probabilities, as_scalar, as_sequence
from symbayes.special import Element, Length, Plate, Requirement, is_infinite, over, power


@dataclass(frozen=True)
class Domain:
    """The values that a parameter may take. Subclass it for a new kind, such as a matrix."""

    text: str
    """Completes "must be ..."."""

    def read(self, value: Any) -> Any:
        """The user's argument as an exact, hashable expression."""
        return as_scalar(value)

    def hold(self, value: Any) -> Any:
        """A value that is already known to be sound, as a hashable expression."""
        if isinstance(value, (list, tuple)):
            return Tuple(*value)
        return value if isinstance(value, Basic) else self.read(value)

    def requirements(self, value: Any, message: str) -> list[Requirement]:
        return []

    def symbol(self, name: str, size: Expr) -> Basic | None:
        """One that stands for any value, where there is such a symbol. `size` is that of a vector or matrix."""
        return None


@dataclass(frozen=True)
class Range(Domain):
    """Finite numbers between two ends."""

    lower: Expr = -oo
    upper: Expr = oo
    lower_open: bool = False
    integer: bool = False
    upper_open: bool = False

    def requirements(self, value: Expr, message: str) -> list[Requirement]:
        rules = [Requirement(abs(value), "<", oo, f"{message} and finite")] if is_infinite(value) else []
        if self.integer:
            rules.append(Requirement(value, "integer", 0, message))
        if self.lower != -oo:
            rules.append(Requirement(value, ">" if self.lower_open else ">=", self.lower, message))
        if self.upper != oo:
            rules.append(Requirement(value, "<" if self.upper_open else "<=", self.upper, message))
        return rules

    def symbol(self, name: str, size: Expr) -> Basic:
        return Dummy(name, real=True, integer=self.integer or None)


@dataclass(frozen=True)
class Sequence(Domain):
    """A list of numbers, a sequence symbol or a vector expression."""

    def read(self, value: Any) -> Basic:
        return as_sequence(value)

    def hold(self, value: Any) -> Basic:
        return Tuple(*value) if isinstance(value, MatrixBase) else super().hold(value)


@dataclass(frozen=True)
class Chances(Sequence):
    """A sequence of probabilities with any sum."""

    def requirements(self, value: Basic, message: str) -> list[Requirement]:
        if isinstance(value, Tuple):
            return [rule for entry in value for rule in PROBABILITY.requirements(entry, message)]
        index = Dummy("k", integer=True, positive=True)
        plate = Plate(index, S.One, length(value))
        return [rule.within([plate]) for rule in PROBABILITY.requirements(Element(value, index), message)]


@dataclass(frozen=True)
class Probabilities(Sequence):
    """A sequence that is nonnegative and sums to 1."""

    def read(self, value: Any) -> Basic:
        return as_probabilities(value)

    def requirements(self, value: Basic, message: str) -> list[Requirement]:
        if isinstance(value, Tuple):
            signs = [Requirement(entry, ">=", 0, message) for entry in value]
            return [*signs, Requirement(Add(*value), "==", 1, message)]
        index = Dummy("k", integer=True, positive=True)
        entry, plate = Element(value, index), (index, S.One, length(value))
        return [Requirement(entry, ">=", 0, message, [plate]), Requirement(over(Sum, entry, plate), "==", 1, message)]


def length(sequence: Basic) -> Expr:
    return S(sequence.shape[0]) if isinstance(sequence, MatrixExpr) else Length(sequence)


REAL = Range("real")
POSITIVE = Range("positive", S.Zero, lower_open=True)
NONNEGATIVE = Range("at least 0", S.Zero)
PROBABILITY = Range("in [0, 1]", S.Zero, S.One)
POSITIVE_PROBABILITY = Range("in (0, 1]", S.Zero, S.One, lower_open=True)
OPEN_PROBABILITY = Range("in (0, 1)", S.Zero, S.One, lower_open=True, upper_open=True)
INTEGER = Range("an integer", integer=True)
COUNT = Range("a whole number", S.Zero, integer=True)
BOUND = Domain("real or infinite")
SEQUENCE = Sequence("a list of numbers")
CHANCES = Chances("a list of numbers in [0, 1]")
PROBABILITIES = Probabilities("nonnegative and sum to 1")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family, under its canonical name."""

    name: str
    domain: Domain = REAL
    default: int | Expr | None = None
    named: bool = False
    """Books disagree on its meaning or place, so a call must name it."""
    alternatives: dict[str, Callable[[Any], Any]] = field(default_factory=dict, hash=False)
    """Other ways to give it, in the same domain, each with the map to the canonical value."""

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.alternatives)

    @property
    def usage(self) -> str:
        """How it appears in a signature."""
        if self.named:
            return "|".join(f"{spelling}=" for spelling in self.spellings)
        return self.name if self.default is None else f"{self.name}={self.default}"


VARIANCE = Parameter(
    "var", POSITIVE, named=True, alternatives={"sd": lambda sd: power(sd, Integer(2)), "prec": lambda prec: 1 / prec}
)
RATE = Parameter("rate", POSITIVE, named=True, alternatives={"scale": lambda scale: 1 / scale})
