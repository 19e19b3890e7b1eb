"""Stan's grammar, after the chapter "Language Syntax" of its reference manual, and the tree that it builds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.visitors import Transformer_NonRecursive

from symbayes.errors import ModelError, UnsupportedError
from symbayes.model.tokens import LONGEST_TEXT, Place

DEEPEST_NESTING = 100
BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)
# From the loosest to the tightest. Signs bind tighter still, and powers tighter than signs.
_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "%/% \\")

GRAMMAR = r"""
start: section*
section: FUNCTIONS "{" function* "}" | BLOCK "{" statement* "}"
function: (unsized | VOID) NAME "(" _list{argument}? ")" (block | ";")
argument: "data"? unsized NAME
unsized: (ARRAY "[" COMMA* "]")? TYPE

?statement: block | declaration
    | ";" -> block
    | postfix ASSIGN expression ";" -> assign
    | postfix ";" -> perform
    | expression "~" NAME "(" arguments ")" [truncation] ";" -> draw
    | "if" "(" expression ")" statement ["else" statement] -> branch
    | "for" "(" NAME "in" expression [":" expression] ")" statement -> loop
    | "while" "(" expression ")" statement -> repeat
    | "profile" "(" STRING ")" block -> profile
    | "return" [expression] ";" -> result
    | JUMP ";" -> jump
block: "{" statement* "}"
truncation: "T" "[" [expression] "," [expression] "]"
declaration: [ARRAY sizes] TYPE [limits] [sizes] _list{declared} ";"
declared: NAME [sizes] ["=" expression]
sizes: "[" _list{expression} "]"
limits: "<" _list{limit} ABOVE
limit: NAME "=" arithmetic

?expression: infix | infix "?" expression ":" expression -> choice
?infix: signed ((ARITHMETIC | LOGICAL | ABOVE) signed)*
?arithmetic: signed (ARITHMETIC signed)*
?signed: postfix | PREFIX signed | postfix POWER signed -> power
?postfix: NAME -> name
    | NUMBER -> number
    | STRING -> string
    | "(" expression ")"
    | "{" arguments "}" -> array
    | "[" arguments "]" -> row
    | NAME "(" arguments ["|" arguments] ")" -> call
    | postfix "[" _list{index} "]" -> indexed
    | postfix "'" -> transpose
?index: expression | [expression] ":" [expression] -> span | -> span
arguments: _list{expression}?
_list{item}: item ("," item)*

FUNCTIONS: "functions"
BLOCK: /(transformed\s+)?(data|parameters)\b|model\b|generated\s+quantities\b/
TYPE.2: /(int|real|complex|(complex_)?((row_)?vector|matrix)|simplex|(positive_)?ordered|unit_vector|tuple)\b/
    | /(cholesky_factor_(corr|cov)|(corr|cov|(row|column)_stochastic)_matrix|sum_to_zero_(vector|matrix))\b/
JUMP.2: /(break|continue)\b/
VOID: "void"
ARRAY: "array"
COMMA: ","
NAME: /[A-Za-z][A-Za-z0-9_]*/
NUMBER: /([0-9]+(_[0-9]+)*(\.([0-9]+(_[0-9]+)*)?)?|\.[0-9]+(_[0-9]+)*)([eE][-+]?[0-9]+)?/
STRING: /"[^"\n]*"/
ASSIGN.1: /([-+*\/]|\.[*\/])?=(?!=)/
LOGICAL: /\|\||&&|[=!>]=|<=?/
ABOVE: ">"
ARITHMETIC: /%\/%|\.[*\/]|[-+*\/%\\]/
PREFIX: /[-+!]/
POWER: /\.?\^/
SPACE.3: /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//
%ignore SPACE
"""


class Unreadable(ModelError, UnsupportedError):
    """A part of a sound Stan program that has no counterpart in a model."""


@dataclass(eq=False, slots=True)
class Node:
    """A rule of the grammar. Its parts are nodes, words, or None where an optional part is left out."""

    kind: str
    parts: tuple[Any, ...]
    place: Place
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((part.depth for part in self.parts if isinstance(part, Node)), default=0)
        if self.depth > DEEPEST_NESTING:
            raise self.place.error(f"this is nested more than {DEEPEST_NESTING} deep")

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            if isinstance(part, Node):
                yield from part.walk()


class _Builder(Transformer_NonRecursive):
    def __init__(self, text: str) -> None:
        super().__init__(visit_tokens=False)
        self.lines = text.split("\n")

    def place(self, line: int, column: int) -> Place:
        return Place(line, column, self.lines[line - 1].rstrip("\r"))

    def __default__(self, kind: str, children: list[Any], meta: Any) -> Node:
        place = Place() if meta.empty else self.place(meta.line, meta.column)
        parts = tuple(str(part) if isinstance(part, Token) else part for part in children)
        return _grouped(parts) if kind in ("infix", "arithmetic") else Node(str(kind), parts, place)


def _grouped(parts: tuple[Any, ...]) -> Node:
    """Operands and operators in a row, cut at the operators that bind most loosely."""
    for level in map(str.split, _LEVELS):
        if cuts := [k for k in range(1, len(parts), 2) if parts[k] in level]:
            found: list[Any] = []
            for start, end in zip([-1, *cuts], [*cuts, len(parts)], strict=True):
                found += [_grouped(parts[start + 1 : end]), *parts[end : end + 1]]
            return Node("infix", tuple(found), parts[0].place)
    return parts[0]


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", propagate_positions=True)


def parse(text: str) -> dict[str, tuple[Node, ...]]:
    """The statements of each block."""
    if len(text) > LONGEST_TEXT:
        raise ModelError(f"the program has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}")
    builder = _Builder(text)
    if (opening := text.rfind("/*")) >= 0 and text.count("/*", text.rfind("*/") + 1) > DEEPEST_NESTING:
        # The search for each one's end would run to the end of the text.
        raise builder.place(text.count("\n", 0, opening) + 1, 1).error("this comment is never closed")
    try:
        tree: Tree[Token] = _parser().parse(text)
    except UnexpectedInput as error:
        raise _explained(error, builder) from None
    blocks: dict[str, tuple[Node, ...]] = {}
    for section in builder.transform(tree).parts:
        name = " ".join(section.parts[0].split())
        if any(BLOCKS.index(earlier) >= BLOCKS.index(name) for earlier in blocks):
            raise section.place.error(f"each block comes once, in the order {', '.join(BLOCKS)}")
        blocks[name] = section.parts[1:]
    return {name: blocks.get(name, ()) for name in BLOCKS}


def _explained(error: UnexpectedInput, builder: _Builder) -> ModelError:
    place = builder.place(max(error.line or 1, 1), max(error.column or 1, 1))
    found = str(error.token) if isinstance(error, UnexpectedToken) else place.source[(place.column or 1) - 1 :][:1]
    if "tuple" in place.source:
        return place.error("tuples are not read", Unreadable)
    if found == "#":
        return place.error("#include is not read, so paste the file in; a comment starts with //", Unreadable)
    if "<-" in place.source.replace("< -", ""):
        return place.error("an assignment is written with `=`")
    if not found:
        return place.error("the program stops too soon: is a `}` missing?")
    shown = f"`{found[:40]}`" if found.isprintable() else f"the character U+{ord(found[0]):04X}"
    is_end_due = "SEMICOLON" in (getattr(error, "expected", None) or getattr(error, "allowed", None) or ())
    return place.error(f"{shown} is not Stan here" + ": is a `;` missing before it?" * is_end_due)
