"""The source of the function: its parameters, its checks and its results."""

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sympy import Basic, Dummy, Tuple

from symbayes.errors import DomainError, UnsupportedError
from symbayes.oracle.inputs import as_expression
from symbayes.oracle.options import names_of
from symbayes.oracle.program import assumptions_of, plate_sizes, symbols_by_name
from symbayes.render.code.helpers import helpers_for
from symbayes.render.code.logs import LogLowering
from symbayes.render.code.lowering import Lowering, refusal
from symbayes.render.code.operations import Op, op
from symbayes.render.code.writers import ArrayWriter, CWriter, MpmathWriter, NumpyWriter, Writer, grouped
from symbayes.special import Element, Length, Member, Requirement, Where, nodes
from symbayes.special.matrices import has_matrix

LANGUAGES = ("numpy", "mpmath", "c")
GUARD_DIGITS = 20
_SIGNS = {"positive": ">", "negative": "<", "nonnegative": ">=", "nonpositive": "<=", "nonzero": "!="}
_IMPORTS = {"mp": "import mpmath as mp", "np": "import numpy as np", "sc": "import scipy.special as sc"}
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
            for name, identifier in zip(listed, _identifiers(listed), strict=True)
        }
        lower = Lowering() if language == "mpmath" else LogLowering()
        self.sizes = {
            symbol: lower(Length(symbols[source[0]][0], source[1]))
            for name, source in sources.items()
            if name not in listed and source is not None
            for symbol in symbols[name]
        }
        self.answer, entries = answer, list(_leaves(answer))
        stated = [rule for entry in entries if isinstance(entry, Where) for rule in entry.args[1:]]
        used = [symbol for name in listed for symbol in symbols.get(name, ())]
        self.checks: dict[Op, str] = {}
        # Lengths come first: the other checks read the entries.
        for rule in (*sorted(stated, key=lambda rule: not rule.has(Length)), *_assumed(used, ranks, stated)):
            self.checks.setdefault(
                lower.holds(rule), f"{rule.message} ({rule})" if rule.message else f"{rule} must hold"
            )
        plain = [lower(s) for s in used if not s.is_Matrix and not ranks.get(s.name)]
        if plain:
            self.checks[reduce(lambda x, y: op("And", x, y), (op("==", x, x) for x in plain))] = "an argument is NaN"
        self.results = [lower(entry.args[0] if isinstance(entry, Where) else entry) for entry in entries]
        self.names: dict[Hashable, str] = {symbol: self.parameters[symbol.name].identifier for symbol in used}
        self.names |= {symbol: f"size{place}" for place, symbol in enumerate(self.sizes, 1)}
        arrays = NumpyWriter if self.holds_matrices else ArrayWriter
        kind: type[Writer] = {"numpy": arrays, "mpmath": MpmathWriter, "c": CWriter}[language]
        self.writer = kind([*self.checks, *self.results], self.names)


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


def _identifiers(names: list[str]) -> list[str]:
    """ASCII letters and digits with a closing underscore, which no keyword, library name or generated name has."""
    found: list[str] = []
    for name in names:
        spelt = "".join(c if c.isascii() else unicodedata.name(c, "u").split()[-1].lower() for c in name)
        stem = re.sub(r"^(?:[^A-Za-z]|sb_)+", "", re.sub(r"[^A-Za-z0-9]+", "_", spelt)).rstrip("_")[:40] or "x"
        found.append(next(each for k in range(len(names) + 1) if (each := f"{stem}{k or ''}_") not in found))
    return found


def _source(function: Function, name: str) -> str:
    is_c = function.language == "c"
    signature = _c_body(function) if is_c else _python_body(function)
    body = "\n".join(function.writer.lines)
    code_only = re.sub(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", "", body)
    helpers = helpers_for(code_only, function.language)
    words = set(re.findall(r"(?<![.\w])\w+(?=\()|\b(?:np|mp|sc)\b", "\n".join([code_only, *helpers])))
    reserved = words.union(_C_KEYWORDS.split() if is_c else [*keyword.kwlist, "mp", "np"])
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", str(name)) or name in reserved:
        raise DomainError(f"{name!r} cannot be the name of the function")
    if is_c:
        kind = "void" if isinstance(function.answer, Tuple) else "double"
        includes = "#include <float.h>\n#include <math.h>\n#include <stddef.h>"
        return "\n\n".join([includes, *helpers, f"{kind} {name}({signature}) {{\n{body}\n}}\n"])
    is_numpy = function.language == "numpy"
    imports = "\n".join(line for alias, line in _IMPORTS.items() if alias in {*words, "np" if is_numpy else "mp"})
    guard = '@np.errstate(all="ignore")' if is_numpy else f"@mp.extradps({GUARD_DIGITS})"
    return "\n\n\n".join([imports, *helpers, f"{guard}\ndef {name}({signature}):\n{body}\n"])


def _python_body(function: Function) -> str:
    writer, is_numpy = function.writer, function.language == "numpy"
    for parameter in function.parameters.values():
        name = parameter.identifier
        if is_numpy:
            writer.assign(name, f"sb_matrix({name})" if parameter.is_matrix else f"np.asarray({name}, dtype=float)")
        else:
            writer.assign(name, f"mp.matrix(sb_numbers({name}))" if parameter.is_matrix else f"sb_numbers({name})")
    scalars = [each.identifier for each in function.parameters.values() if not each.rank and not each.is_matrix]
    if function.holds_matrices:
        # An argument that the answer does not use may be a vector.
        scalars = [name for name in scalars if name in function.names.values()]
    if is_numpy:
        writer.assign("shape", f"np.broadcast_shapes({', '.join(f'{name}.shape' for name in scalars)})")
        if function.holds_matrices:
            writer.write("sb_require(not shape, 'an answer that holds matrices takes one point at a time')")
    for symbol, size in function.sizes.items():
        writer.assign(function.names[symbol], writer.value(size))
    for check, message in function.checks.items():
        writer.write(f"sb_require({writer.value(check)}, {message!r})")
    texts = iter([writer.value(result) for result in function.results])

    def packed(entry: Basic) -> str:
        if isinstance(entry, Tuple):
            listed = f"[{', '.join(map(packed, entry))}]"
            is_even = is_numpy and len({getattr(part, "shape", ()) for part in _leaves(entry)}) == 1
            return f"np.stack({listed}, axis=len(shape))" if is_even else listed
        text = next(texts)
        if is_numpy and not entry.is_Matrix:
            return f"sb_result(np.broadcast_to({text}, shape))"
        return f"sb_result({grouped(text)}[:, 0])" if is_numpy and entry.shape[1] == 1 else f"sb_result({text})"

    writer.write(f"return {packed(function.answer)}")
    return ", ".join(parameter.identifier for parameter in function.parameters.values())


def _c_body(function: Function) -> str:
    writer, is_listed = function.writer, isinstance(function.answer, Tuple)
    declared = []
    for each in function.parameters.values():
        declared.append(f"const double *{each.identifier}" if each.rank else f"double {each.identifier}")
        declared += [f"size_t {each.identifier}size{axis + 1}" for axis in range(each.rank)]
    if is_listed:
        writer.write(f"for (int k = 0; k < {len(function.results)}; k++) out[k] = NAN;")
    for symbol, size in function.sizes.items():
        writer.assign(f"const double {function.names[symbol]}", writer.value(size))
    for check in function.checks:
        writer.write(f"if (!{grouped(writer.value(check))}) return{'' if is_listed else ' NAN'};")
    for place, result in enumerate(function.results):
        writer.write(f"{f'out[{place}] =' if is_listed else 'return'} {writer.value(result)};")
    return ", ".join(declared + ["double *out"] * is_listed) or "void"
