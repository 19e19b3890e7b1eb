"""Reads what stands after `~`: a family with its arguments, or a choice between two laws."""

from __future__ import annotations

from typing import Any

from sympy import Basic, Expr

from symbayes.errors import ModelError
from symbayes.families import Distribution, Mixture, parameters
from symbayes.families import multivariate_base as multivariate
from symbayes.families.mixture import Laws
from symbayes.model import functions
from symbayes.model.reader import Reader
from symbayes.model.syntax import Term
from symbayes.special import cases


def law_of(reader: Reader, term: Term) -> Distribution:
    if term.kind == "name":
        raise ModelError(f"{term.value} is not a law; a family is called, as in Flat() or Normal(0, sd=1)")
    if term.kind == "choice":
        return Mixture(weights_of(reader.condition(term.parts[1])), list(map(reader.law, term.parts[::2])))
    if term.kind == "sum" and [part.kind for part in term.parts] == ["name", "call"]:
        raise functions.unknown_family(term.value[0].text.join(part.value for part in term.parts))
    if term.kind != "call":
        raise ModelError("a law is needed after `~`; a derived quantity is written with `=`")
    return _family(reader, functions.family_named(term.value), term.parts)


def _family(reader: Reader, family: Any, arguments: tuple[Term, ...]) -> Distribution:
    domains = {spelling: each.domain for each in family.declared for spelling in each.spellings}
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for argument in arguments:
        if argument.kind != "keyword":
            if named:
                raise argument.place.error(f"an unnamed argument follows a named one; write {family.usage()}")
            declared = family.declared[len(positional) :]
            positional.append(_argument(reader, argument, declared[0].domain if declared else None))
        elif argument.value in named:
            raise argument.place.error(f"{argument.value}= is given twice")
        else:
            named[argument.value] = _argument(reader, argument.parts[0], domains.get(argument.value))
    return family(*positional, **named)


def _argument(reader: Reader, term: Term, domain: parameters.Domain | None) -> Any:
    if domain is None:
        return reader.operand(term)
    if isinstance(domain, Laws):
        if term.kind != "list":
            raise term.place.error("a list of laws is needed here, as in [Point(0), Normal(0, sd=1)]")
        return list(map(reader.law, term.parts))
    if isinstance(domain, parameters.Sequence) or getattr(domain, "each", None):
        return reader.whole(term)
    return reader.matrix(term) if isinstance(domain, multivariate.MatrixDomain) else reader.scalar(term)


def weights_of(condition: Basic) -> list[Expr]:
    """The weights, 1 and 0, that a choice gives to its two options."""
    return [cases((1, condition), (0, True)), cases((0, condition), (1, True))]
