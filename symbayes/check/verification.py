"""Running every step's check."""

from collections.abc import Iterable
from dataclasses import dataclass

from sympy import Basic

from symbayes.budget import renew
from symbayes.calculus.steps import Name, Step
from symbayes.errors import SymbayesError


class VerificationError(SymbayesError):
    """A step that fails its numerical check, or that could not be checked."""


@dataclass(frozen=True)
class Verification:
    """What was checked: each step's title, with a line for each of its relations."""

    checked: tuple[tuple[str, tuple[str, ...]], ...]

    def __repr__(self) -> str:
        total = sum(len(lines) for _, lines in self.checked)
        steps = [
            f"{number}. {title}: {'; '.join(dict.fromkeys(lines)) or 'no equation'}"
            for number, (title, lines) in enumerate(self.checked, 1)
        ]
        return "\n".join([f"Verified {total} relations in {len(steps)} steps.", *steps])


def verify(steps: Iterable[Step]) -> Verification:
    """Check each step numerically. Raises an error that names the first step that fails or cannot be checked."""
    names: dict[Basic, Name] = {}
    checked = []
    for number, step in enumerate(steps, 1):
        renew()
        names.update({name.symbol: name for name in step.where})
        if step.equations and step.check is None:
            raise VerificationError(f"step {number} ({step.title}) has no check")
        try:
            checked.append((step.title, tuple(step.check(step, names)) if step.check else ()))
        except SymbayesError as error:
            raise VerificationError(f"step {number} ({step.title}) is not verified: {error}") from error
    if not any(lines for _, lines in checked):
        raise VerificationError("there is no equation to check")
    return Verification(tuple(checked))
