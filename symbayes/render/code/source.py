"""The source of the function: its parameters, its checks and its results."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from sympy import Basic, Dummy, Tuple

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.inputs import as_expression
from symbayes.oracle.options import names_of
from symbayes.oracle.program import assumptions_of, plate_sizes, symbols_by_name
from symbayes.render.code.bodies import BODIES
from symbayes.render.code.bounds import Bounds
from symbayes.render.code.helpers import helpers_for
from symbayes.render.code.logs import LogTranslator
from symbayes.render.code.pruning import pruned
from symbayes.render.code.rounding import Bounded
from symbayes.render.code.translation import Translator, refusal
from symbayes.special import Element, Length, Member, Requirement, Where, nodes
from symbayes.special.matrices import has_matrix

LANGUAGES = ("numpy", "mpmath", "c", "jax", "stan")
_PLACEHOLDER = "\0"
_SIGNS = {"positive": ">", "negative": "<", "nonnegative": ">=", "nonpositive": "<=", "nonzero": "!="}
_IMPORTS = {"mp": "import mpmath as mp", "np": "import numpy as np", "sc": "import scipy.special as sc"}
_PYTHON_NAMES = {*keyword.kwlist, *dir(builtins), *_IMPORTS, "real", "bounded", "legal", "shape", "values"}
_C_KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline int long main
    register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
"""


@dataclass(frozen=True)
class Parameter:
    identifier: str
    rank: int
    """How many indices a sequence takes."""
    is_matrix: bool


def code(answer: Any, language: str = "numpy", *, arguments: Iterable[Any] | None = None, name: str = "answer") -> str:
    if language not in LANGUAGES:
        raise DomainError(f"the language is one of {', '.join(LANGUAGES)}, not {language!r}")
    try:
        return _source(Function(as_expression(answer), arguments, language), name)
    except RecursionError:
        raise UnsupportedError("the answer is nested too deeply to write as code; sb.Oracle evaluates it") from None


class Function:
    """An answer's parameters, checks and results, with a writer for them."""

    def __init__(self, answer: Basic, arguments: Iterable[Any] | None, language: str) -> None:
        self.language, self.holds_matrices = language, has_matrix(answer)
        if language == "c" and self.holds_matrices:
            raise refusal("vectors and matrices in c")
        symbols, sizes = symbols_by_name(answer), plate_sizes(answer)
        listed = [name for name in symbols if name not in sizes] if arguments is None else names_of(arguments)
        sources = {size: next((s for s in sizes.get(size, ()) if s[0] in listed), None) for size in symbols}
        if missing := [name for name in symbols if name not in listed and sources[name] is None]:
            raise DomainError(f"the answer also needs {', '.join(missing)}")
        ranks = _ranks(answer)
        self.parameters = {
            name: Parameter(identifier, ranks.get(name, 0), name in symbols and symbols[name][0].is_Matrix)
            for name, identifier in zip(listed, _identifiers(listed, language), strict=True)
        }
        self.answer, self.entries = answer, list(_leaves(answer))
        self._sizes = {
            symbol: Length(symbols[source[0]][0], source[1])
            for name, source in sources.items()
            if name not in listed and source is not None
            for symbol in symbols[name]
        }
        stated = [rule for entry in self.entries if isinstance(entry, Where) for rule in entry.args[1:]]
        used = [symbol for name in listed for symbol in symbols.get(name, ())]
        # Lengths come first: the other checks read the entries.
        self._rules = [*sorted(stated, key=lambda rule: not rule.has(Length)), *_assumed(used, ranks, stated)]
        gaps = (
            rule.left - rule.right if ">" in rule.relation else rule.right - rule.left
            for rule in stated
            if rule.relation[0] in "<>" and not rule.plates and rule.right.is_Rational
        )
        self._never_negative = list(gaps)
        self.names: dict[Hashable, str] = {symbol: self.parameters[symbol.name].identifier for symbol in used}
        self.scalars = [
            each.identifier
            for each in self.parameters.values()
            if not each.rank
            and not each.is_matrix
            and (not self.holds_matrices or each.identifier in self.names.values())
        ]
        self.names |= {symbol: f"size{place}" for place, symbol in enumerate(self._sizes, 1)}

    def formula(self, language: str, entries: list[Basic]) -> list[str]:
        """Statements that check the conditions, and return each entry's value with a bound on its error."""
        lower = Translator() if language == "mpmath" else LogTranslator(self._never_negative)
        bounds = Bounds(language, self.holds_matrices, map(lower, self._never_negative))
        checks: dict[Bounded, str] = {}
        for rule in self._rules:
            checks.setdefault(
                bounds(lower.holds(rule)), f"{rule.message} ({rule})" if rule.message else f"{rule} must hold"
            )
        results = [lower(entry.args[0] if isinstance(entry, Where) else entry) for entry in entries]
        if language == "numpy":
            results = [pruned(result, map(lower, self._never_negative)) for result in results]
        body = BODIES[language](bounds, checks, results, self.names)
        for symbol, size in self._sizes.items():
            body.writer.constant(self.names[symbol], body.writer.value(lower(size)))
        return body.lines()


def _leaves(answer: Basic) -> Iterator[Basic]:
    if isinstance(answer, Tuple):
        for entry in answer:
            yield from _leaves(entry)
    else:
        yield answer


def _ranks(answer: Basic) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for node in nodes(answer):
        if isinstance(node, (Element, Length, Member)) and (base := node.args[0]).is_Symbol:
            rank = int(node.args[1]) if isinstance(node, Length) else len(node.indices)
            ranks[base.name] = max(rank, ranks.get(base.name, 0))
    return ranks


def _assumed(symbols: list[Basic], ranks: dict[str, int], stated: list[Requirement]) -> Iterator[Requirement]:
    """What the symbols assume, where no requirement says it: the formula may have been simplified by it."""
    covered = {(rule.left.base, rule.relation) for rule in stated if isinstance(rule.left, Element) and rule.right == 0}
    for symbol in symbols:
        plates = [(Dummy("k"), 1, Length(symbol, axis + 1)) for axis in range(ranks.get(symbol.name, 0))]
        subject = Element(symbol, *(plate[0] for plate in plates)) if plates else symbol
        for word in assumptions_of(symbol):
            if (symbol, relation := _SIGNS.get(word, "integer")) not in covered:
                yield Requirement(subject, relation, 0, "", plates)


def spelt(name: str) -> str:
    """In ASCII: μ is mu."""
    return "".join(c if c.isascii() else unicodedata.name(c, "u").split()[-1].lower() for c in name)


def unquoted(source: str) -> str:
    """Without its strings, which hold users' text."""
    return re.sub(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""", "", source)


def _identifiers(names: list[str], language: str) -> list[str]:
    """ASCII letters and digits. A closing underscore, which no other name has, is added where one could clash."""
    found: list[str] = []
    for name in names:
        stem = (
            re.sub(r"^(?:[^A-Za-z]|sb_|mp_)+", "", re.sub(r"[^A-Za-z0-9]+", "_", spelt(name))).rstrip("_")[:40] or "x"
        )
        is_own = stem in _PYTHON_NAMES or re.fullmatch(r"(?:[tiz]|size)\d+|.*_in_(?:floats|mpmath)", stem)
        plain = [stem] if language in ("numpy", "mpmath") and not is_own else []
        choices = *plain, *(f"{stem}{k or ''}_" for k in range(len(names) + 1))
        found.append(next(each for each in choices if each not in found))
    return found


def _source(function: Function, name: str) -> str:
    is_c = function.language == "c"
    own = (_c_functions if is_c else _python_functions)(function, _PLACEHOLDER)
    code_only = unquoted("\n".join(own))
    helpers = helpers_for(code_only, is_c)
    words = set(re.findall(r"(?<![.\w])\w+(?=\()|\b(?:np|mp|sc)\b", "\n".join([code_only, *helpers])))
    reserved = words.union(_C_KEYWORDS.split() if is_c else [*keyword.kwlist, "mp", "np"])
    if not re.fullmatch(r"(?!sb_|mp_|SB_)[A-Za-z][A-Za-z0-9_]*", str(name)) or name in reserved:
        raise DomainError(f"{name!r} cannot be the name of the function")
    own = [text.replace(_PLACEHOLDER, name) for text in own]
    if is_c:
        return "\n\n".join(["#include <float.h>\n#include <math.h>\n#include <stddef.h>", *helpers, *own]) + "\n"
    imports = "\n".join(line for alias, line in _IMPORTS.items() if alias in words)
    return "\n\n\n".join([imports, *own, *helpers]) + "\n"


def _python_functions(function: Function, name: str) -> list[str]:
    parameters = list(function.parameters.values())
    listed = ", ".join(each.identifier for each in parameters)

    def defined(suffix: str, *lines: str, more: tuple[str, ...] = ()) -> str:
        return "\n".join(
            [f"def {name}{suffix}({', '.join([*(each.identifier for each in parameters), *more])}):", *lines]
        )

    def as_matrices(maker: str) -> list[str]:
        return [f"    {each.identifier} = {maker}({each.identifier})" for each in parameters if each.is_matrix]

    precise = defined("_in_mpmath", *as_matrices("mp.matrix"), *function.formula("mpmath", function.entries))
    floats = []
    if function.language == "mpmath":
        call = f"mp_refined({name}_in_mpmath, [{listed}])"
    else:
        lines = [*as_matrices("sb_matrix"), *function.formula("numpy", function.entries)]
        if any("len(shape)" in line for line in lines):
            lines.insert(0, f"    shape = np.broadcast_shapes({', '.join(f'{x}.shape' for x in function.scalars)})")
        floats = [defined("_in_floats", *lines, more=("real=np.float64", "bounded=True"))]
        places = [place for place, each in enumerate(parameters) if each.identifier in function.scalars]
        driver = "sb_refined_matrices" if function.holds_matrices else "sb_refined"
        outputs = f", outputs={len(function.entries)}" * (len(function.entries) > 1 and not function.holds_matrices)
        call = f"{driver}({name}_in_floats, {name}_in_mpmath, [{listed}], scalars={places}{outputs})"
    serial = count()

    def packed(entry: Basic) -> str:
        if isinstance(entry, Tuple):
            parts = f"[{', '.join(map(packed, entry))}]"
            if not floats or len({getattr(part, "shape", ()) for part in _leaves(entry)}) > 1:
                return parts
            return f"np.array({parts})" if function.holds_matrices else f"np.stack({parts}, axis=np.ndim(values[0]))"
        return f"values[{next(serial)}]" + "[:, 0]" * bool(floats and entry.is_Matrix and entry.shape[1] == 1)

    return [defined("", f"    values = {call}", f"    return {packed(function.answer)}"), *floats, precise]


def _c_functions(function: Function, name: str) -> list[str]:
    """One formula for each result. They take the arguments in three arrays, so that `sb_refined` can move them."""
    declared, unpacked = [], {}
    packed: dict[str, list[str]] = {"at": [], "data": [], "sizes": []}
    for each in function.parameters.values():
        sizes = [("sizes", "size_t ", f"{each.identifier}size{axis + 1}") for axis in range(each.rank)]
        first = ("data", "const double *", each.identifier) if each.rank else ("at", "double ", each.identifier)
        for array, kind, identifier in (first, *sizes):
            declared.append(kind + identifier)
            unpacked[identifier] = f"    {'long ' * (array == 'at')}{kind}{identifier} = {array}[{len(packed[array])}];"
            packed[array].append(identifier)
    is_listed, formulas, calls = isinstance(function.answer, Tuple), [], []
    for place, entry in enumerate(function.entries):
        body, formula = "\n".join(function.formula("c", [entry])), f"{name}_formula{place if is_listed else ''}"
        lines = [line for identifier, line in unpacked.items() if re.search(rf"\b{identifier}\b", body)]
        head = f"static sb_bounded {formula}(const long double *at, const double **data, const size_t *sizes) {{"
        formulas.append("\n".join([head, *lines, body, "}"]))
        call = f"sb_refined({formula}, at, {len(packed['at'])}, data, sizes);"
        calls.append(f"    out[{place}] = {call}" if is_listed else f"    return {call}")
    kinds = {"at": "long double ", "data": "const double *", "sizes": "size_t "}
    arrays = [f"    {kinds[array]}{array}[] = {{{', '.join(names) or 0}}};" for array, names in packed.items()]
    signature = ", ".join(declared + ["double *out"] * is_listed) or "void"
    return [*formulas, "\n".join([f"{'void' if is_listed else 'double'} {name}({signature}) {{", *arrays, *calls, "}"])]
