"""The helpers that generated code carries with it, where it uses them. A blank line ends a helper."""

import re

from symbayes.render.code.helpers.for_c import C
from symbayes.render.code.helpers.for_mpmath import MPMATH
from symbayes.render.code.helpers.for_numpy import NUMPY

_HELPER = re.compile(r"\b(?:sb|mp)_\w+")


def helpers_for(text: str, is_c: bool) -> list[str]:
    """The sources of the helpers that the text calls, directly or not, each after those that it calls."""
    needed, found = set(_HELPER.findall(text)), []
    for source in reversed((C if is_c else MPMATH + NUMPY).strip().split("\n\n")):
        name, *called = _HELPER.findall(source)
        if name in needed:
            found.append(source)
            needed.update(called)
    return found[::-1]
