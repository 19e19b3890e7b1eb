"""Text as people type and paste it, cut into the grammar's tokens."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from symbayes.errors import DomainError, ModelError

LONGEST_TEXT = 200_000
LONGEST_SHOWN_LINE = 500


class IllegalValue(ModelError, DomainError):
    """A value outside its domain that is written in the text itself."""


class Place(NamedTuple):
    """Where something was written. What was built from Python objects has no line."""

    line: int | None = None
    column: int | None = None
    source: str = ""

    def error(self, message: str, kind: type[ModelError] = ModelError) -> ModelError:
        shown = self.source.replace("\t", " ") if len(self.source) <= LONGEST_SHOWN_LINE else ""
        return kind(" ".join(message.split()), self.line, self.column, shown)


class Word(NamedTuple):
    """A token: its terminal in the grammar, and its plain spelling."""

    kind: str
    text: str
    place: Place

    def __str__(self) -> str:
        # Lark keeps this for every token, and the default would hold a copy of the whole line.
        return self.text


_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SIGNS = {
    ("_TILDE", "~"): "~ ∼ ˜ ～",
    ("_EQUALS", "="): "= :=",
    ("SIGN", "+"): "+",
    ("SIGN", "-"): "- − – ‐ ‑",
    ("TIMES", "*"): "* × · ⋅ ∗",
    ("TIMES", "/"): "/ ÷ ∕ ⁄",
    ("TIMES", "@"): "@",
    ("POWER", "^"): "^ ** ˆ",
    ("COMPARE", "<"): "<",
    ("COMPARE", ">"): ">",
    ("COMPARE", "<="): "<= ≤ ⩽",
    ("COMPARE", ">="): ">= ≥ ⩾",
    ("COMPARE", "=="): "==",
    ("COMPARE", "!="): "!= ≠",
    ("ROOT", "√"): "√",
    ("NAME", "oo"): "∞",
    ("TRANSPOSE", ".T"): ".T ᵀ",
    ("_RANGE", ".."): ".. ... …",
    ("_IN", "in"): "∈",
    ("_COMMA", ","): ",",
    ("_BAR", "|"): "| ∣",
    ("_AMPERSAND", "&"): "&",
    ("_END", ";"): ";",
    ("_OPEN", "("): "(",
    ("_CLOSE", ")"): ")",
    ("BRACKET", "["): "[",
    ("_UNBRACKET", "]"): "]",
}
_SPELLINGS = {spelling: meaning for meaning, spellings in _SIGNS.items() for spelling in spellings.split()}
_KEYWORDS = {"for": "_FOR", "in": "_IN", "if": "_IF", "else": "_ELSE", "and": "_AND", "or": "_OR", "not": "NOT"}
_OPENERS = {"observe": "OBSERVE", "assume": "ASSUME", "vector": "DECLARE", "matrix": "DECLARE"}
_OPENERS |= {"factor": "FACTOR", "data": "DATA"}
_FOREIGN = {
    "!": "write `not`, or factorial(...)",
    "{": "a plate is written `x[i] ~ ... for i in 1..n`",
    ":": "a range is written 1..n",
    "'": "a transpose is written X.T",
    "%": "a matrix product is written X @ beta, and a share as a decimal",
    ".": "a name holds only letters, digits and underscores",
    "\\": "a statement continues on the next line while a bracket is open",
}
_PATTERN = re.compile(
    r"(?P<space>[\s\ufeff\u200b-\u200d\u2060-\u2063]+|#.*)"
    r"|(?P<NUMBER>(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)"
    rf"|(?P<raised>[⁻⁺]?[{_RAISED}]+)"
    rf"|(?P<sign>{'|'.join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True)))})"
    rf"|(?P<NAME>[^\W\d{_RAISED}](?:[^\W{_RAISED}ᵀˆ]|[\u0300-\u036f])*)"
    r"|(?P<other>.)"
)
_BEFORE_A_STATEMENT_BODY = re.compile(r"\s*(?![~∼=,]|\[[^\]]*\]\s*[~∼=])\S")


def plain_name(name: str) -> str:
    """One spelling for letters that look alike, as in Python: the micro sign is μ, and σ₀ is σ0."""
    return unicodedata.normalize("NFKC", name)


def words(text: str, *, statements: bool) -> Iterator[Word]:
    """The tokens. Where the text holds statements, a line ends one unless a bracket is open."""
    if not isinstance(text, str):
        raise ModelError(f"expected text, not {type(text).__name__}")
    if len(text) > LONGEST_TEXT:
        raise ModelError(f"the text has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}")
    brackets: list[Word] = []
    starting = statements
    for line, source in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        for match in _PATTERN.finditer(source):
            if match.lastgroup == "space":
                continue
            word = _word(match, Place(line, match.start() + 1, source))
            # These words are names everywhere but at the head of their own statement.
            if starting and word.text in _OPENERS and _BEFORE_A_STATEMENT_BODY.match(source, match.end()):
                word = word._replace(kind=_OPENERS[word.text])
            if word.kind in ("_OPEN", "BRACKET"):
                brackets.append(word)
            elif word.kind in ("_CLOSE", "_UNBRACKET"):
                if not brackets or brackets.pop().text + word.text not in ("()", "[]"):
                    raise word.place.error(f"this `{word.text}` matches no open bracket")
            elif word.kind == "_TILDE" and brackets and brackets[-1].place.line != line:
                raise _never_closed(brackets[-1])
            starting = statements and word.kind == "_END"
            yield word
        if statements and not brackets:
            starting = True
            yield Word("_END", "", Place(line, len(source.partition("#")[0].rstrip()) + 1, source))
    if brackets:
        raise _never_closed(brackets[-1])


def _never_closed(bracket: Word) -> ModelError:
    return bracket.place.error(f"this `{bracket.text}` is never closed")


def _word(match: re.Match[str], place: Place) -> Word:
    text = match.group()
    match match.lastgroup:
        case "sign":
            return Word(*_SPELLINGS[text], place)
        case "NAME":
            for letter in text:
                # As part of a name, the ⁿ of pⁿ or a lone ½ would silently make a new constant.
                if unicodedata.decomposition(letter).startswith(("<super>", "<fraction>")):
                    raise place.error(f"`{letter}` is not part of a name: write a power with ^, and a fraction with /")
            return Word(_KEYWORDS.get(text, "NAME"), plain_name(text), place)
        case "NUMBER" | "raised" as group:
            return Word(group.upper(), plain_name(text).replace("−", "-"), place)
    shown = f"`{text}`" if text.isprintable() else f"the character U+{ord(text):04X}"
    raise place.error(f"{shown} is not part of the notation" + (f": {_FOREIGN[text]}" if text in _FOREIGN else ""))


def as_name(label: str) -> str:
    """Another package's name for a variable, as one that model text can hold."""
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in plain_name(label))
    is_taken = name in (*_KEYWORDS, *_OPENERS, "pi", "π", "oo", "inf", "e")
    return f"{name}_" if is_taken else name if name.isidentifier() else f"_{name}"
