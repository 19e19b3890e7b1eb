"""TeX that survives a Markdown parser.

GitHub reads Markdown before it looks for formulas, so inside them it strips escapes and takes `_` and `*` for emphasis.
It also bans `\\operatorname`. Each of these has another spelling, which notebooks accept too.
"""

import re

from symbayes.errors import DomainError

_RESPELT = {
    "\\\\": r"\cr ",
    r"\,": r"\mkern3mu ",
    r"\:": r"\mkern4mu ",
    r"\>": r"\mkern4mu ",
    r"\;": r"\mkern5mu ",
    r"\!": r"\mkern-3mu ",
    r"\{": r"\lbrace ",
    r"\}": r"\rbrace ",
    r"\|": r"\Vert ",
    r"\_": r"\underline{\enspace}",
    r"\%": r"\text{％}",
    r"\#": r"\text{＃}",
    r"\&": r"\text{＆}",
    r"\$": r"\text{＄}",
    "*": r"\ast ",
    "<": r"\lt ",
    ">": r"\gt ",
    "~": r"\ ",
    "](": "] (",
    "][": "] [",
}
_OPERATOR = re.compile(r"\\operatorname(\*?)\{((?:[^{}]|\{[^{}]*\})*)\}")
_SPECIAL = re.compile(r"\\\\\[1ex\]|\\[^A-Za-z]|[*<>~]|\][(\[]|(?<![A-Za-z0-9])_")
_BLOCK_MARK = re.compile(r"(?m)^[ \t]*(?=[-+=#|]|[0-9]+[.)])")


def portable(tex: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        # With a space after it, an underscore opens no emphasis.
        return "_ " if found[0] == "_" else _RESPELT.get(found[0].removesuffix("[1ex]"), found[0])

    tex = _OPERATOR.sub(lambda m: rf"\mathop{{\mathrm{{{m[2]}}}}}" + ("" if m[1] else r"\nolimits "), tex)
    return "\n".join(line.strip() for line in _SPECIAL.sub(respelt, tex).splitlines())


def inline(tex: str) -> str:
    return f"${portable(tex)}$"


def displayed(tex: str) -> str:
    """No line may start as a list, a heading or a table does."""
    return f"$$\n{_BLOCK_MARK.sub('{}', portable(tex))}\n$$"


def markdown(tex: str, *, display: bool = False) -> str:
    r"""A formula's LaTeX between `$` signs, spelt so that both GitHub and notebooks render it.

    >>> print(sb.markdown(r"\{a < b\}"))
    $\lbrace a \lt  b\rbrace$
    """
    if not isinstance(tex, str):
        raise DomainError("markdown takes LaTeX as text, such as sb.latex gives")
    return displayed(tex) if display else inline(tex)
