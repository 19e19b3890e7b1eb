"""The grammar, and the syntax tree that it builds. Nothing here knows what a name means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedToken
from lark.lexer import Lexer

from symbayes.errors import ModelError
from symbayes.model.tokens import Place, Word, words

DEEPEST_NESTING = 50
MOST_TERMS = 1000
MOST_OPERANDS = 200

GRAMMAR = """
start: (statement | _END)* | _ALONE choice | _ALONE barred
barred: choice given
given: _BAR argument (_COMMA argument)*
?statement: items _TILDE choice loops _END -> draw
    | items _EQUALS choice loops _END -> define
    | DATA items _EQUALS choice loops _END -> computed
    | (OBSERVE | ASSUME | DECLARE | FACTOR) items loops _END -> keyworded
loops: (_FOR loop (_COMMA loop)*)*
loop: NAME _IN sum _RANGE sum
items: choice (_COMMA choice)*
places: place (_COMMA place)*
?place: choice | sum _RANGE sum -> range
arguments: | argument (_COMMA argument)* _COMMA?
?argument: choice | NAME _EQUALS choice -> keyword | loop | argument _FOR loop -> generator

?choice: either | either _IF either _ELSE choice
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: comparison | NOT negation
?comparison: sum (COMPARE sum)*
?sum: product (SIGN product)*
?product: signed (TIMES signed)*
?signed: power | SIGN signed | ROOT signed
?power: postfix | postfix POWER signed
?postfix: NAME -> name
    | NUMBER -> number
    | _OPEN bits _CLOSE
    | _OPEN bits (_COMMA bits)+ _CLOSE -> bundle
    | BRACKET arguments _UNBRACKET -> list
    | NAME _OPEN arguments given? _CLOSE -> call
    | postfix BRACKET places _UNBRACKET -> index
    | postfix TRANSPOSE -> transpose
    | postfix RAISED -> raised

// Conditions as SymPy prints them, inside the text of an answer.
?bits: bit (_BAR bit)*
?bit: choice (_AMPERSAND choice)*

%declare NAME NUMBER RAISED SIGN TIMES POWER ROOT COMPARE TRANSPOSE BRACKET NOT OBSERVE ASSUME DECLARE
%declare FACTOR DATA
%declare _ALONE _END _TILDE _EQUALS _COMMA _OPEN _CLOSE _UNBRACKET _RANGE _FOR _IN _IF _ELSE _AND _OR
%declare _BAR _AMPERSAND
"""


@dataclass(eq=False, slots=True)
class Term:
    """A node of the tree. `value` is what it holds beside its parts: a name, digits, operators or a Python object."""

    kind: str
    value: Any
    parts: tuple[Term, ...] = ()
    place: Place = field(default_factory=Place)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((part.depth for part in self.parts), default=0)
        if self.depth > DEEPEST_NESTING:
            raise self.place.error(f"this expression is nested more than {DEEPEST_NESTING} deep")
        limit = MOST_TERMS if self.kind == "sum" else MOST_OPERANDS
        if len(self.parts) > limit and self.kind not in ("list", "object", "law"):
            raise self.place.error(f"at most {limit} operands may be joined here; write a plate, or sum(... for ...)")


@dataclass(frozen=True, eq=False)
class Statement:
    """`subjects ~ value`, `subject = value`, or a keyword and its subjects; `kind` is that sign or keyword."""

    kind: str
    subjects: tuple[Term, ...]
    value: Term | None = None
    loops: tuple[Term, ...] = ()

    @property
    def place(self) -> Place:
        return self.subjects[0].place


def _joined(kind: str) -> Any:
    return lambda _, parts: Term(kind, None, tuple(parts), parts[0].place)


def _with_operators(kind: str) -> Any:
    return lambda _, parts: Term(kind, tuple(word.value for word in parts[1::2]), tuple(parts[::2]), parts[0].place)


def _headed(kind: str) -> Any:
    return lambda _, parts: Term(kind, parts[0].value.text, tuple(parts[1:]), parts[0].value.place)


class _Builder(Transformer):
    """One method a rule. A token's value is its `Word`."""

    start = loops = items = places = staticmethod(tuple)
    choice, either, both, generator = map(_joined, ("choice", "or", "and", "generator"))
    barred, bundle, bits, bit = map(_joined, ("barred", "bundle", "bits", "bit"))
    range = _joined("range")
    comparison, sum, product, power = map(_with_operators, ("comparison", "sum", "product", "power"))
    name, number, keyword, loop, negation, signed = map(_headed, ("name", "number", "keyword", "loop", "not", "signed"))

    def draw(self, parts: Any) -> Statement:
        return Statement("~", *parts)

    def define(self, parts: Any) -> Statement:
        return Statement("=", *parts)

    def computed(self, parts: Any) -> Statement:
        return Statement("data", *parts[1:])

    def keyworded(self, parts: Any) -> Statement:
        return Statement(parts[0].value.text, parts[1], None, parts[2])

    def arguments(self, parts: Any) -> tuple[Term, ...]:
        gathered: list[Term] = []
        for part in parts:
            # In `sum(x[i, j] for i in 1..n, j in 1..m)` the comma continues the generator.
            if part.kind == "loop" and gathered and gathered[-1].kind == "generator":
                part = Term("generator", None, (gathered.pop(), part), part.place)
            gathered.append(part)
        return tuple(gathered)

    def call(self, parts: Any) -> Term:
        return Term("call", parts[0].value.text, (*parts[1], *parts[2:]), parts[0].value.place)

    def given(self, parts: Any) -> Term:
        return Term("given", None, self.arguments(parts), parts[0].place)

    def list(self, parts: Any) -> Term:
        return Term("list", None, parts[1], parts[0].value.place)

    def index(self, parts: Any) -> Term:
        return Term("index", None, (parts[0], *parts[2]), parts[0].place)

    def transpose(self, parts: Any) -> Term:
        return Term("transpose", None, (parts[0],), parts[0].place)

    def raised(self, parts: Any) -> Term:
        word = parts[1].value
        return Term("power", (word,), (parts[0], Term("number", word.text, (), word.place)), parts[0].place)


class _Words(Lexer):
    """Hands Lark tokens that are already cut."""

    def __init__(self, _: Any) -> None:
        pass

    def lex(self, given: Iterable[Word]) -> Iterator[Token]:  # type: ignore[override]
        return (Token(word.kind, word) for word in given)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer=_Words, transformer=_Builder())


def parse_model(text: str) -> tuple[Statement, ...]:
    return _parse(list(words(text, statements=True)))


def parse_expression(text: str) -> Term:
    return _parse([Word("_ALONE", "", Place(1, 1)), *words(text, statements=False)])[0]


def _parse(given: list[Word]) -> Any:
    try:
        return _parser().parse(given)  # type: ignore[arg-type]
    except UnexpectedToken as error:
        raise _explained(error, given) from None


MISPLACED = {
    "_BAR": "write `or`, or abs(...); a bar comes once, last in a query, as in E(x | theta)",
    "_AMPERSAND": "write `and`",
}
_HABITS = (
    (r"<-", "a derived quantity is written with `=`"),
    (r"^\s*for\b", "a plate follows its statement: `x[i] ~ ... for i in 1..n`"),
    (r"χ²\s*\(", "write ChiSquared(df)"),
    (r"^\s*//", "a comment starts with `#`"),
    (r"^\s*observe\b.*[^<>=!]=(?!=)", "write `observe x` and give its value with the data, or use `==` for an event"),
    (r"^\s*(?:observed|obs|given|data|Observe|OBSERVE)\s+\w", "write `observe x`"),
    (r"^\s*(?:vector|matrix)\s*\[", "the shape follows the name: `vector mu[p]`, `matrix A[p, p]`"),
)


def _explained(error: UnexpectedToken, given: list[Word]) -> ModelError:
    if error.token.type == "$END":
        last = given[-1]
        word = Word("_END", "", last.place._replace(column=(last.place.column or 1) + len(last.text)))
    else:
        word = error.token.value
    problem = f"unexpected `{word.text}`" if word.text else "the text stops too soon"
    hint = next((hint for pattern, hint in _HABITS if re.search(pattern, word.place.source)), None)
    return word.place.error(f"{problem}: {hint or _likely_fix(word, set(error.interactive_parser.accepts()))}")


def _likely_fix(word: Word, expected: set[str]) -> str:
    if word.kind in MISPLACED:
        return MISPLACED[word.kind]
    if "NUMBER" in expected:
        return "expected a name, a number or a bracket"
    if "_ELSE" in expected:
        return "a choice is written `a if condition else b`"
    if ("_RANGE" in expected and "_UNBRACKET" not in expected) or expected in ({"_IN"}, {"NAME"}):
        return "a plate is written `for i in 1..n`"
    if word.kind in ("NAME", "NUMBER", "_OPEN", "ROOT"):
        return "is a `*` or a `,` missing before it?"
    if "_TILDE" in expected:
        return "a statement is `x ~ Family(...)`, `y = expression`, `observe x` or `assume a > 0`"
    if word.kind == "_EQUALS":
        return "equality is written `==`"
    return "is an operator or a bracket missing?"
