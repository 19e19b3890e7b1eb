"""Turns SymPy expressions and laws into the syntax tree, so that they meet the same checks as text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace as changed
from functools import partial
from itertools import count
from typing import Any

import sympy
from sympy import Basic, Dummy, Idx, Indexed, IndexedBase, MatrixSymbol, Product, S, Sum, Symbol, Tuple, oo
from sympy.matrices.expressions.matexpr import MatrixElement

from symbayes.errors import ModelError
from symbayes.families import Density, Distribution, Family, Mass, Mixture, Transformed, Truncated
from symbayes.families.arguments import as_expression
from symbayes.families.built import Kernel
from symbayes.model.limits import bounded
from symbayes.model.outline import head
from symbayes.model.printed import parse_expression
from symbayes.model.reads import plates_of
from symbayes.model.scope import NUMBERS
from symbayes.model.syntax import Statement, Term
from symbayes.special import Element, Largest, Length, Mean, Smallest, free, matrices, rebuild
from symbayes.special.matrix_nodes import MatrixMean, MatrixSum, Member

_LOOPS = {
    Sum: "sum",
    Product: "prod",
    Mean: "mean",
    Largest: "max",
    Smallest: "min",
    MatrixSum: "sum",
    MatrixMean: "mean",
}
_MATRIX_NODES: dict[type, Any] = {
    sympy.Determinant: matrices.det,
    sympy.Trace: matrices.trace,
    sympy.MatPow: matrices.matrix_power,
    sympy.MatMul: matrices.chain,
    sympy.MatAdd: matrices.total,
}
_CLAIMS = {"positive": ">", "nonnegative": ">=", "negative": "<", "nonpositive": "<=", "integer": "integer"}


def _fixed(value: Basic) -> Term:
    return Term("object", partial(_rebuilt, value))


class Translator:
    """Symbols become names. `shapes` gathers the matrix symbols, which need declaring."""

    def __init__(self) -> None:
        self.shapes: dict[str, tuple[Basic, ...]] = {}
        self.names: set[str] = set()
        self._serial = count()

    def term(self, value: Any, *, claims: bool = True) -> Term:
        """With `claims`, what a symbol's assumptions say becomes a requirement: SymPy may have relied on it."""
        if isinstance(value, str):
            return parse_expression(value)
        if isinstance(value, (list, tuple, sympy.MatrixBase)):
            rows = value.tolist() if isinstance(value, sympy.MatrixBase) else value
            return Term("list", None, tuple(map(self.term, rows)))
        return self._term(bounded(S(value) if isinstance(value, bool) else as_expression(value)), {}, claims)

    def _term(self, node: Basic, bound: dict[Basic, Term], claims: bool) -> Term:
        def each(parts: Iterable[Basic], inner: dict[Basic, Term] = bound, claims: bool = claims) -> tuple[Term, ...]:
            return tuple(self._term(part, inner, claims) for part in parts)

        if isinstance(node, (Idx, IndexedBase)):
            return self._term(node.label, bound, False)
        if node in bound:
            return bound[node]
        if isinstance(node, Dummy) or not (node.args or node.is_Symbol):
            return _fixed(node)
        if isinstance(node, (Symbol, MatrixSymbol)):
            self.names.add(node.name)
            if node.is_Matrix and self.shapes.setdefault(node.name, node.shape) != node.shape:
                raise ModelError(f"{node.name} is given two different shapes")
            return _claimed(Term("name", node.name), node, claims)
        if isinstance(node, (Indexed, Element)) and isinstance(node.base, (Symbol, IndexedBase)):
            indexed = Term("index", None, (*each([node.base], claims=False), *each(node.indices)))
            return _claimed(indexed, node.base, claims)
        if isinstance(node, MatrixElement):
            return Term("index", None, each([node.parent, node.i + 1, node.j + 1]))
        if isinstance(node, Length) and node.args[0].is_Symbol:
            return Term("object", Length, (Term("symbol", node.args[0].name), _fixed(node.args[1])))
        if isinstance(node, Member) and node.base.is_Symbol:
            return Term("member", None, (Term("symbol", node.base.name), *each([*node.shape, *node.indices])))
        if type(node) in _LOOPS and not Tuple(*node.args[1:]).has(oo, -oo):
            plates = plates_of(node)
            # A prime makes a name that no text can hold, so these indices shadow nothing.
            indices = {plate.variable: Term("name", f"{plate.variable.name}'{next(self._serial)}") for plate in plates}
            body = self._term(node.args[0], bound | indices, claims)
            for plate in plates:
                loop = Term("loop", indices[plate.variable].value, each(plate[1:], bound | indices))
                body = Term("generator", None, (body, loop))
            return Term("call", _LOOPS[type(node)], (body,))
        # Any other bound variable becomes a dummy, which no name of the model can capture.
        own = [symbol for symbol in getattr(node, "bound_symbols", ()) if symbol not in free(node)]
        dummies = {s: _fixed(s if isinstance(s, Dummy) else Dummy(s.name, **s.assumptions0)) for s in own}
        build = _MATRIX_NODES.get(type(node)) or partial(_rebuilt, node)
        return Term("object", build, each(node.args, bound | dummies, claims and not own))

    def law(self, law: Any) -> Term:
        if not isinstance(law, Distribution):
            raise ModelError(f"expected the law of one variable, such as Normal(0, sd=1), not {law!r:.60}")
        law = _spelt_out(law)
        if isinstance(law, Kernel) and law.variable is not None and not law.variable.is_Matrix:
            own = law.variable
            law = law.about(tuple(Dummy(real=True) for _ in own) if isinstance(own, Tuple) else Dummy(real=True))
        found: dict[Basic, Basic] = {}
        law.map(lambda part: found.setdefault(part, part))

        parts = tuple(self._term(bounded(part), {}, True) for part in found)
        return Term("law", partial(_mapped, law, tuple(found)), parts)

    def factored(self, subjects: tuple[Term, ...], joint: Any, loops: tuple[Term, ...]) -> Iterator[Statement]:
        """A joint law as one statement for each variable, given those before it. Variables match by name."""
        if plated := [node for node in joint.factors if free(Tuple(*getattr(node, "indices", ())))]:
            raise subjects[0].place.error(
                f"this joint law is of one member, {plated[0]}, and not of its plate; pass the plate's law given "
                'its parents as a law of its own, as from posterior("theta | mu")'
            )
        written = {_spelling(subject): subject for subject in subjects}
        if written.keys() != set(names := list(map(str, joint.factors))) or len(written) != len(subjects):
            raise subjects[0].place.error(f"this joint law is of {', '.join(names)}; write those names before the `~`")
        for name, law in zip(names, joint.factors.values(), strict=True):
            yield Statement("~", (written[name],), changed(self.law(law), place=written[name].place), loops)

    def loops(self, plates: Iterable[Any]) -> tuple[Term, ...]:
        loops = []
        for plate in plates:
            if not isinstance(plate, (tuple, list, Tuple)) or len(plate) != 3:
                raise ModelError(f"a plate is written (i, 1, n), not {plate!r:.60}")
            loops.append(Term("loop", head(self.term(plate[0], claims=False))[0], tuple(map(self.term, plate[1:]))))
        return tuple(loops)

    def completed(self, statements: Iterable[Statement]) -> tuple[Statement, ...]:
        """The statements, and a declaration for each matrix symbol that has none."""
        statements = tuple(statements)
        defined = {head(subject)[0] for each in statements if each.value is not None for subject in each.subjects}
        if taken := self.names & NUMBERS.keys() - defined:
            raise ModelError(f"a constant cannot be called {min(taken)}, which is a number; rename the symbol")
        shaped = (each for each in statements if each.kind in ("vector", "matrix"))
        declared = {head(subject)[0] for each in shaped for subject in each.subjects}
        declarations = [
            Statement("matrix", (Term("index", None, (Term("name", name), *map(self.term, shape))),))
            for name, shape in self.shapes.items()
            if name not in declared
        ]
        return (*statements, *declarations)


def _spelling(subject: Term) -> str:
    name, indices = head(subject)
    return f"{name}[{', '.join(str(index.value) for index in indices)}]" if indices else name


def _is_spelt_out(law: Distribution) -> bool:
    """Whether the law is no more than its parameters."""
    if isinstance(law, Mixture):
        return all(map(_is_spelt_out, law.components))
    return _is_spelt_out(law.base) if isinstance(law, (Truncated, Transformed)) else isinstance(law, Family)


def _spelt_out(law: Distribution) -> Distribution:
    """A posterior with no named family, as a kernel."""
    if _is_spelt_out(law):
        return law
    if isinstance(law, Mixture):
        return Mixture.of(weights=law.args[0], components=list(map(_spelt_out, law.components))).under(law.conditions)
    if not (law.continuous or law.on_integers):
        raise ModelError("a law that mixes atoms with a density is a prior only as a Mixture")
    variable, support = Dummy(real=True), law.support
    family = Density if law.continuous else Mass
    kernel = family.of(kernel=law.density(variable), variable=variable, lower=support.lower, upper=support.upper)
    return kernel.under(law.conditions)


def _rebuilt(node: Basic, *parts: Basic) -> Basic:
    return rebuild(node, parts) if parts else node


def _mapped(law: Distribution, old: tuple[Basic, ...], *new: Basic) -> Distribution:
    return law.map(dict(zip(old, new, strict=True)).__getitem__)


def _claimed(term: Term, symbol: Basic, claims: bool) -> Term:
    assumptions = symbol.assumptions0 if claims and not symbol.is_Matrix else {}
    relations = {name: relation for name, relation in _CLAIMS.items() if assumptions.get(name)}
    return Term("claimed", relations, (term,)) if relations else term


def with_laws(statements: tuple[Statement, ...], laws: Mapping[str, Any]) -> tuple[Statement, ...]:
    """The statements, with each law in the place of its name."""
    translator = Translator()
    joint = {name: law for name, law in laws.items() if hasattr(law, "factors")}
    terms = {name: translator.law(law) for name, law in laws.items() if name not in joint}
    unused = set(laws)

    def factored(each: Statement) -> Iterable[Statement]:
        if each.kind != "~" or each.value is None or each.value.kind != "name" or each.value.value not in joint:
            return [each]
        unused.discard(each.value.value)
        return translator.factored(each.subjects, joint[each.value.value], each.loops)

    def placed(term: Term) -> Term:
        if term.kind == "name" and term.value in terms:
            unused.discard(term.value)
            return changed(terms[term.value], place=term.place)
        return changed(term, parts=tuple(map(placed, term.parts)))

    statements = tuple(each if each.value is None else changed(each, value=placed(each.value)) for each in statements)
    statements = tuple(part for each in statements for part in factored(each))
    if unused:
        raise ModelError(f"the model does not use {min(unused)}; write `theta ~ {min(unused)}`")
    return translator.completed(statements)


def _with_plates(entry: Any) -> tuple[Any, tuple[Any, ...]]:
    plated = isinstance(entry, tuple) and len(entry) > 1 and isinstance(entry[1], (tuple, Tuple))
    return (entry[0], entry[1:]) if plated else (entry, ())


def statements_of(variables: Any, observe: Any, assume: Any, define: Any) -> tuple[Statement, ...]:
    translator = Translator()
    statements: list[Statement] = []
    for sign, entries, read in (("~", variables, translator.law), ("=", define, translator.term)):
        if not isinstance(entries, Mapping):
            raise ModelError(f"expected a dict such as {{theta: Normal(0, sd=1)}}, not {entries!r:.60}")
        for key, entry in entries.items():
            value, plates = _with_plates(entry)
            keys = key if isinstance(key, tuple) and key else (key,)
            subjects = tuple(translator.term(each, claims=False) for each in keys)
            if sign == "~" and hasattr(value, "factors"):
                statements += translator.factored(subjects, value, translator.loops(plates))
            else:
                statements.append(Statement(sign, subjects, read(value), translator.loops(plates)))
    for keyword, entries in (("observe", observe), ("assume", assume)):
        several = isinstance(entries, (list, tuple, set, frozenset)) and not _with_plates(entries)[1]
        for value, plates in map(_with_plates, entries if several else [entries]):
            subject = translator.term(value, claims=not isinstance(value, sympy.Expr))
            statements.append(Statement(keyword, (subject,), None, translator.loops(plates)))
    return translator.completed(statements)
