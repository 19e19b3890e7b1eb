"""Named families: how a call is read and checked."""

from __future__ import annotations

from typing import Any, ClassVar, Self, cast

from sympy import Expr, S, oo

from symbayes.errors import DomainError, ModelError, UnsupportedError
from symbayes.families.arguments import as_float, undecided
from symbayes.families.distribution import Distribution
from symbayes.families.expfam import entropy
from symbayes.families.extensions import check_measure, check_name, is_built_in
from symbayes.families.parameters import Parameter
from symbayes.families.truncated import Truncated
from symbayes.special import Requirement

FAMILIES: dict[str, type[Family]] = {}


class Family(Distribution):
    """A law with a name. A subclass that states `declared` joins FAMILIES under its class name."""

    declared: ClassVar[tuple[Parameter, ...]]
    kind: ClassVar[str] = "Real line"
    """The heading that the reference page lists it under. "Counts" makes it a law on the integers."""
    univariate: ClassVar[bool] = True
    """Whether `lower=` and `upper=` truncate it."""
    written: dict[str, Any] | None = None
    """The arguments as the user spelt them; None for a law made by `of`."""

    def __init_subclass__(cls) -> None:
        if "declared" in vars(cls):
            check_name(cls, FAMILIES)
            cls.family = cls.__name__
            cls.latex_name = vars(cls).get("latex_name", rf"\mathrm{{{cls.__name__}}}")
            FAMILIES[cls.family] = cls

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        if not is_built_in(cls):
            check_measure(cast(Any, cls))
        names = {parameter.name for parameter in cls.declared}
        bounds = {end: keywords.pop(end) for end in {"lower", "upper"} & keywords.keys() - names if cls.univariate}
        written, canonical = {}, {}
        for parameter, (spelling, given) in zip(cls.declared, cls._match(arguments, keywords), strict=True):
            try:
                value = written[spelling] = parameter.domain.read(given)
            except (ModelError, DomainError, UnsupportedError) as error:
                raise type(error)(f"{cls.family}'s {spelling}: {error}") from None
            if spelling != parameter.name:
                undecided(cls._domain_requirements(parameter, spelling, value))  # before 1/0 or a singular inverse
                value = parameter.alternatives[spelling](value)
            canonical[parameter.name] = value
        law = cls.of(**canonical)
        law.written = written
        law.conditions = undecided(law.requirements())
        lower, upper = bounds.get("lower"), bounds.get("upper")
        if lower is None and upper is None:
            return law
        return Truncated(law, -oo if lower is None else lower, oo if upper is None else upper)

    @classmethod
    def of(cls, **parameters: Any) -> Self:
        """The law with these canonical parameters: unchecked, and with no conditions."""
        law = object.__new__(cls)
        law.parameters = {}
        for parameter in cls.declared:
            value = (
                parameters[parameter.name]
                if parameter.default is None
                else parameters.get(parameter.name, parameter.default)
            )
            law.parameters[parameter.name] = parameter.domain.hold(value)
        return law

    @classmethod
    def usage(cls) -> str:
        """The signature, as in `Gamma(shape, rate=|scale=)`.

        >>> sb.Gamma.usage()
        'Gamma(shape, rate=|scale=)'
        """
        return f"{cls.family}({', '.join(parameter.usage for parameter in cls.declared)})"

    @property
    def discrete(self) -> bool:
        return self.kind in ("Counts", "Finite")

    @property
    def args(self) -> tuple[Any, ...]:
        """The canonical parameters, in order."""
        return tuple(self.parameters.values())

    def requirements(self) -> tuple[Requirement, ...]:
        written = self.written or self.parameters
        rules = [
            rule
            for parameter, (spelling, value) in zip(self.declared, written.items(), strict=True)
            for rule in self._domain_requirements(parameter, spelling, value)
        ]
        return tuple(rule for rule in dict.fromkeys([*rules, *self._joint_requirements()]) if not rule.decided())

    def _joint_requirements(self) -> list[Requirement]:
        """What ties one parameter to another."""
        return []

    def _entropy(self) -> Expr:
        closed = entropy(self)
        return super()._entropy() if closed is None else closed

    def _floats(self) -> list[float]:
        return [as_float(S(value)) for value in self.args]

    @classmethod
    def _domain_requirements(cls, parameter: Parameter, spelling: str, value: Any) -> list[Requirement]:
        return parameter.domain.requirements(value, f"{cls.family}'s {spelling} must be {parameter.domain.text}")

    @classmethod
    def _match(cls, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[tuple[str, Any]]:
        """Each parameter's spelling and argument."""

        def refusal(problem: str) -> ModelError:
            return ModelError(f"{problem}; write {cls.usage()}")

        known = {spelling for parameter in cls.declared for spelling in parameter.spellings}
        if unknown := [keyword for keyword in keywords if keyword not in known]:
            raise refusal(f"{cls.family} has no parameter {unknown[0]!r}")
        if len(arguments) > len(cls.declared):
            raise refusal(f"{cls.family} is given too many arguments")
        matched = []
        for place, parameter in enumerate(cls.declared):
            given = [(spelling, keywords[spelling]) for spelling in parameter.spellings if spelling in keywords]
            choices = " or ".join(f"{spelling}=" for spelling in parameter.spellings)
            if place < len(arguments):
                if parameter.named:
                    raise refusal(
                        f"books read argument {place + 1} of {cls.family} in different ways: name it {choices}"
                    )
                given.append((parameter.name, arguments[place]))
            if len(given) > 1:
                raise refusal(f"{cls.family} takes {choices} only once")
            if not given and parameter.default is None:
                raise refusal(f"{cls.family} needs {choices}")
            matched.append(given[0] if given else (parameter.name, parameter.default))
        return matched
