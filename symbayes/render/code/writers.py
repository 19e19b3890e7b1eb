"""Writes operations as statements. A value that is used twice is computed once, and outside any loop it can leave."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from typing import Any

import numpy as np
from sympy import Dummy, S

from symbayes.errors import UnsupportedError
from symbayes.render.code.accuracy import IN_LONG_DOUBLE
from symbayes.render.code.functions import FUNCTIONS
from symbayes.render.code.operations import (
    INFINITY,
    LOOPS,
    ONE,
    TRUE,
    ZERO,
    Op,
    add,
    fold,
    fold_parts,
    negative,
    op,
)
from symbayes.render.code.translation import refusal
from symbayes.special.data import as_number

LONGEST_INLINE, DEEPEST_BLOCK = 60, 90
_STARTS = dict(zip(LOOPS, (ZERO, ZERO, ONE, negative(INFINITY), INFINITY, TRUE), strict=True))
_STEPS = dict(zip(LOOPS, ("add", "add", "multiply", "Max", "Min", "And"), strict=True))
_UFUNCS = dict(zip(LOOPS, ("add", "add", "multiply", "maximum", "minimum", "logical_and"), strict=True))
_PRODUCTS = ("multiply", "divide", "share", "divide by positive", "square", "spread")
_ROUNDING = {*_PRODUCTS, *IN_LONG_DOUBLE, "add", "sqrt", "log", "Log1p"}


def grouped(text: str) -> str:
    depth = 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == " " and not depth:
            return f"({text})"
    return f"({text})" if text[0] in "+-!" else text


def _has_minus(term: Op) -> bool:
    return bool(term.kind == "negative" or (term.kind == "number" and term.detail < 0))


class Writer:
    """Python statements, one scalar at a time. A branch is computed only if it is taken."""

    language: str
    prefix = "sb"
    is_bounding = False
    """Whether the values are written, and only the bounds on their errors remain."""
    hoists_all = True
    """Whether any operation may be computed early, since none raises."""

    def __init__(self, roots: Iterable[Op], names: dict[Hashable, str]) -> None:
        self.lines: list[str] = []
        self._known: dict[Op, str] = {op("name", detail=symbol): name for symbol, name in names.items()}
        self._inputs = set(self._known)
        self._serial, self._depth = count(1), 1
        self._uses: Counter[Op] = Counter()
        pending = list(roots)
        while pending:
            node = pending.pop()
            self._uses[node] += 1
            pending += node.args if self._uses[node] == 1 else ()

    def write(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def fresh(self, stem: str = "t") -> str:
        return f"{stem}{next(self._serial)}"

    def assign(self, name: str, text: str) -> None:
        self.write(f"{name} = {text}")

    def constant(self, name: str, text: str) -> None:
        self.assign(name, text)

    def define(self, text: str) -> str:
        self.constant(name := self.fresh(), text)
        return name

    def declare(self) -> str:
        return self.fresh()

    def value(self, node: Op, named: bool = False) -> str:
        if node not in self._known:
            text = self._text(node)
            is_worth_a_name = len(text) > LONGEST_INLINE or ((named or self._uses[node] > 1) and node.args)
            if not text.isidentifier() and not is_worth_a_name and node.kind != "data":
                return text
            self._known[node] = text if text.isidentifier() else self.define(text)
        return self._known[node]

    def _text(self, node: Op) -> str:
        if node.kind in LOOPS:
            return self.loop(node)
        if (method := getattr(self, f"_{node.kind}_text", None)) is not None:
            return method(node)
        return self.call(node.kind, [self.value(argument) for argument in node.args])

    def call(self, kind: str, texts: list[str]) -> str:
        template = getattr(FUNCTIONS[kind], self.language)
        if template is None:
            raise refusal(f"{kind.removeprefix('scaled ')} in {self.language}")
        return template.format(*texts, **{f"g{place}": grouped(text) for place, text in enumerate(texts)})

    def _add_text(self, node: Op) -> str:
        text = ""
        # Only the first two terms can change places without changing the rounding.
        for term in (*sorted(node.args[:2], key=_has_minus), *node.args[2:]):
            is_minus = bool(text) and _has_minus(term)
            part = self.value(shown := negative(term) if is_minus else term)
            is_tight = shown.kind in _PRODUCTS or (not text and shown.kind in ("add", "negative", "number"))
            part = part if is_tight else grouped(part)
            text += f" {'-' if is_minus else '+'} {part}" if text else part
        return text

    def _multiply_text(self, node: Op) -> str:
        first, *rest = map(self.value, node.args)
        return " * ".join([first if node.args[0].kind in _PRODUCTS else grouped(first), *map(grouped, rest)])

    def _list_text(self, node: Op) -> str:
        return f"[{', '.join(map(self.value, node.args))}]"

    def _entry_text(self, node: Op) -> str:
        return f"{self.prefix}_entry({', '.join(map(self.value, node.args))})"

    def _undefined_text(self, node: Op) -> str:
        return f"{self.prefix}_require(False, {node.detail!r})"

    def _number_text(self, node: Op) -> str:
        number = float(node.detail)
        return repr(number) if math.isfinite(number) else "-" * (number < 0) + self.infinity

    infinity = "np.inf"

    @contextmanager
    def scope(self, bound: dict[Op, str] | None = None) -> Iterator[None]:
        """What is computed inside is not known after, and what depends on a variable bound anew is not known inside."""
        outer, rebound = self._known, {variable.detail for variable in bound or ()}
        self._known = {node: name for node, name in outer.items() if rebound.isdisjoint(node.variables)} | (bound or {})
        yield
        self._known = outer

    @contextmanager
    def block(self, header: str, bound: dict[Op, str] | None = None) -> Iterator[None]:
        if self._depth > DEEPEST_BLOCK:
            raise UnsupportedError(f"the code would nest more than {DEEPEST_BLOCK} cases deep")
        self.write(self.opening(header))
        self._depth += 1
        with self.scope(bound):
            yield
        self._depth -= 1

    def opening(self, header: str) -> str:
        return f"{header}:"

    def counting(self, index: str, lower: str, upper: str) -> str:
        return f"for {index} in {self.prefix}_range({lower}, {upper})"

    def _if_text(self, node: Op) -> str:
        condition, *branches = node.args
        test = self.value(condition)
        shared = _certain(branches[0]).keys() & _certain(branches[1]).keys()
        for part in _certain(branches[0]):
            if part in shared and self._uses[part] > 1 and part.kind != "negative":
                self.value(part)
        result = self.declare()
        for header, branch in zip((self.testing(test), "else"), branches, strict=True):
            with self.block(header):
                self.assign(result, self.value(branch))
        return result

    def testing(self, test: str) -> str:
        return f"if {test}"

    def hoist(self, bodies: Iterable[Op], bound: Iterable[Op]) -> None:
        """Compute now what would be the same on every pass."""
        pending = [(body, frozenset(variable.detail for variable in bound)) for body in bodies]
        seen = set()
        while pending:
            node, varying = entry = pending.pop()
            if entry in seen or node in self._known:
                continue
            seen.add(entry)
            is_pure = node.kind not in ("undefined", "zeros", "list", "negative")
            if varying.isdisjoint(node.variables) and is_pure and (self.hoists_all or node.kind in (*LOOPS, "fold")):
                self.value(node, named=True)
            else:
                pending += [(part, varying | (part.variables - node.variables)) for part in node.args]

    def loop(self, node: Op) -> str:
        index, lower, upper, body = node.args
        total, lost = op("name", detail=Dummy()), op("name", detail=Dummy())
        state = [(total, _STARTS[node.kind], op(_STEPS[node.kind], total, body))]
        if node.kind != "sum" or self.language == "mpmath":
            return self._fold_text(fold(index, lower, upper, total, state))
        self._uses[body] += 1
        state.append((lost, ZERO, add(lost, op("lost", total, body))))
        return self._fold_text(fold(index, lower, upper, add(total, lost), state))

    def _fold_text(self, node: Op) -> str:
        (index, lower, upper), (result, entries) = node.args[:3], fold_parts(node)
        state, starts, steps = zip(*entries, strict=True)
        if state == steps:  # nothing changes: the variables are just given values
            with self.scope({variable: self.define(self.value(start)) for variable, start, _ in entries}):
                return self.value(result)
        self.hoist(steps, [index, *state])
        names = {variable: self.accumulator(self.value(start)) for variable, start in zip(state, starts, strict=True)}
        counter = self.fresh("i")
        with self.block(self.counting(counter, self.value(lower), self.value(upper)), names | {index: counter}):
            # Every step reads the old state.
            texts = [self.define(self.value(step)) if len(state) > 1 else self.value(step) for step in steps]
            for name, text in zip(names.values(), texts, strict=True):
                self.assign(name, text)
        with self.scope(names):
            return self.value(result)

    def accumulator(self, start: str) -> str:
        return self.define(start)


def _certain(root: Op) -> dict[Op, None]:
    """The operations outside every branch and loop."""
    found: dict[Op, None] = {}
    pending = [root]
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            pending += node.args[:1] if node.kind == "if" else () if node.kind in (*LOOPS, "fold") else node.args
    return found


class MpmathWriter(Writer):
    language, prefix, hoists_all = "mpmath", "mp", False

    def _number_text(self, node: Op) -> str:
        number: Any = node.detail
        if not number.is_Rational:
            return "mp.inf" if number is S.Infinity else "-mp.inf"
        return _exact(number.p, number.q)

    def _data_text(self, node: Op) -> str:
        def listed(entry: Any) -> str:
            if isinstance(entry, list):
                return f"[{', '.join(map(listed, entry))}]"
            return _exact(int(entry.p), int(entry.q)) if hasattr(entry, "q") else f"mp.mpf('{float(entry)}')"

        return listed(node.detail.tolist())

    def _if_text(self, node: Op) -> str:
        if all(branch in self._known or branch.kind == "number" for branch in node.args[1:]):
            return "{1} if {0} else {2}".format(*map(self.value, node.args))
        return super()._if_text(node)

    def _length_text(self, node: Op) -> str:
        return f"mp_length({self.value(node.args[0])}, {node.detail})"


def _exact(numerator: int, denominator: int) -> str:
    # Python refuses decimal literals of thousands of digits.
    above, below = (hex(part) if part.bit_length() > 1000 else str(part) for part in (numerator, denominator))
    if denominator.bit_count() == 1 and denominator > 1024:
        return f"mp.ldexp({above}, {1 - denominator.bit_length()})"
    return f"mp.mpf({above})" + (f" / {below}" if denominator > 1 else "")


class NumpyWriter(Writer):
    """For answers that hold matrices."""

    language = "numpy"

    def call(self, kind: str, texts: list[str]) -> str:
        translation = FUNCTIONS[kind]
        if translation.numpy is not None or translation.mpmath is None:
            return super().call(kind, texts)
        slots = [f"z{place}" for place in range(len(texts))]
        return f"sb_mpmath(lambda {', '.join(slots)}: {translation.mpmath.format(*slots)}, {', '.join(texts)})"

    def _number_text(self, node: Op) -> str:
        value = node.detail
        if not value.is_Rational or float(value) in (math.inf, -math.inf) or S(Fraction(float(value))) == value:
            return super()._number_text(node)
        return f"real({value.p}) / {value.q}" if max(abs(value.p), value.q) < 1e15 else f'real("{value.evalf(22)}")'

    def _data_text(self, node: Op) -> str:
        array = node.detail.array
        if array.dtype == object:
            array = np.vectorize(lambda entry: str(as_number(entry).evalf(22)).replace("oo", "inf"))(array)
        return f"np.array({array.tolist()}, dtype=real)"

    def _length_text(self, node: Op) -> str:
        return f"real({self.value(node.args[0])}.shape[{node.detail - 1}])"


class ArrayWriter(NumpyWriter):
    """Scalar arguments broadcast, and a loop over data is one more axis."""

    def __init__(self, roots: Iterable[Op], names: dict[Hashable, str]) -> None:
        super().__init__(roots, names)
        self._axes = 0
        # What earlier loops over each plate computed is still there to use.
        self._plates: dict[tuple[Op, Op, Op], tuple[str, dict[Op, str]]] = {}

    @contextmanager
    def scope(self, bound: dict[Op, str] | None = None) -> Iterator[None]:
        outer, self._plates = self._plates, {} if bound else dict(self._plates)
        with super().scope(bound):
            yield
        self._plates = outer

    def _text(self, node: Op) -> str:
        """Whatever rounds is given an operand of the type `real`, float64 or long double. A bound needs none."""
        is_nudge = node.kind == "nudged" and node.args[0].kind != "float64"
        operands = node.args[:1] if is_nudge else node.args if node.kind in _ROUNDING else ()
        is_rough = self.is_bounding and self._depth == 1 and not self._axes and node.kind in ("add", *_PRODUCTS)
        if operands and not is_rough and not any(map(self._is_real, operands[:2])):
            node = op(node.kind, op("real", node.args[0]), *node.args[1:])
        return super()._text(node)

    def _is_real(self, node: Op) -> bool:
        if node.kind in ("negative", "Abs", "size", "Max", "Min", "floor", "ceiling", "if"):
            return any(map(self._is_real, node.args[node.kind == "if" :]))
        return node.kind in (*_ROUNDING, "real", "entry", "length", "sum", "nudged") or node in self._inputs

    def _undefined_text(self, node: Op) -> str:
        return "np.nan"

    def _if_text(self, node: Op) -> str:
        condition, *branches = node.args
        test = self.value(condition, named=any(branch.loops for branch in branches))
        texts = []
        for header, branch in zip((f"if np.any({test})", f"if not np.all({test})"), branches, strict=True):
            if branch in self._known or not any(part.loops and part not in self._known for part in _parts(branch)):
                texts.append(self.value(branch))
                continue
            # A loop in a case that does not apply may have no sensible length.
            texts.append(self.define("np.nan"))
            with self.block(header):
                self.assign(texts[-1], self.value(branch))
        return f"sb_where({test}, {', '.join(texts)})"

    def loop(self, node: Op) -> str:
        index, lower, upper, body = node.args
        self.hoist([body], [index])
        if (plate := (index, lower, upper)) not in self._plates:
            counter, counts = self.fresh("i"), self.fresh()
            span = f"sb_span({self.value(lower)}, {self.value(upper)}, len(shape) + {self._axes})"
            self.assign(f"{counter}, {counts}", span)
            self._plates[plate] = counts, {index: counter}
        counts, known = self._plates[plate]
        self._axes += 1
        with self.scope({index: known[index]}):
            self._known |= known
            terms = self.value(body)
            known = self._known
        self._axes -= 1
        self._plates[plate] = counts, known
        start = self.value(_STARTS[node.kind])
        if node.kind == "sum":
            return self.define(f"sb_sum(np.where({counts}, {terms}, real(0)))")
        return self.define(
            f"np.{_UFUNCS[node.kind]}.reduce(np.where({counts}, {terms}, {start}), axis=0, initial={start})"
        )


def _parts(root: Op) -> Iterator[Op]:
    """The outermost loops."""
    pending, seen = [root], set()
    while pending:
        if (node := pending.pop()) not in seen and node.loops:
            seen.add(node)
            if node.kind in (*LOOPS, "fold"):
                yield node
            else:
                pending += node.args
