"""Running every step's check."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sympy import Basic

from symbayes.budget import renew
from symbayes.calculus.steps import Name, Step
from symbayes.errors import SymbayesError, VerificationError

RESTATED = "not checked: a restatement"


@dataclass(frozen=True)
class Probe:
    """What a step's check found just outside one of its conditions."""

    condition: Basic
    is_needed: bool
    at: str


@dataclass(frozen=True)
class Verification:
    """What was checked: each step's title, with a line for each of its relations."""

    checked: tuple[tuple[str, tuple[str, ...]], ...]
    results: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each answer, with a line for each thing about it that was held to the declared densities."""
    unchecked: tuple[str, ...] = ()
    """Each answer that only its steps vouch for."""

    @property
    def relations(self) -> int:
        """How many were checked. One that only repeats the model is not among them."""
        return sum(line != RESTATED for _, lines in self.checked for line in lines)

    def __repr__(self) -> str:
        steps = [
            f"{number}. {title}: {'; '.join(dict.fromkeys(lines)) or 'no equation'}"
            for number, (title, lines) in enumerate(self.checked, 1)
        ]
        results = [f"Result, {title}: {'; '.join(lines)}" for title, lines in self.results]
        answers = f", and {_counted(len(results), 'result')}" if results else ""
        head = f"Verified {_counted(self.relations, 'relation')} in {_counted(len(steps), 'step')}{answers}."
        return "\n".join([head, *steps, *results, *(f"Not checked: {each}." for each in self.unchecked)])


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def verify(steps: Iterable[Step], results: Iterable[tuple[str, tuple[str, ...]] | str] = ()) -> Verification:
    """Check each step numerically. Raises an error that names the first step that fails or cannot be checked.

    Each of the `results` is a title with what was checked, or else text that says what was not.
    """
    names: dict[Basic, Name] = {}
    checked, listed = [], list(steps)
    spare = Counter[Basic]()
    for number, step in enumerate(listed, 1):
        renew()
        names.update({name.symbol: name for name in step.where})
        if step.equations and step.check is None:
            raise VerificationError(f"step {number} ({step.title}) has no check")
        try:
            found: list[Any] = list(step.check(step, names)) if step.check else []
            lines = [line for line in found if isinstance(line, str)]
            for probe in (probe for probe in found if isinstance(probe, Probe)):
                lines[-1] += f", and on both sides of {probe.condition}" * probe.is_needed
                # A step may carry the condition of the answer that it leads to, but then some step must need it.
                spare[probe.condition] += not probe.is_needed
                if spare[probe.condition] == sum(probe.condition in each.conditions for each in listed):
                    raise VerificationError(f"{probe.condition} is too strong: all is finite and true at {probe.at}")
            checked.append((step.title, tuple(lines)))
        except SymbayesError as error:
            raise VerificationError(f"step {number} ({step.title}) is not verified: {error}") from error
    answers = list(results) or ["the result itself, apart from the steps that lead to it"]
    unchecked = tuple(each for each in answers if isinstance(each, str))
    report = Verification(tuple(checked), tuple(each for each in answers if not isinstance(each, str)), unchecked)
    if not report.relations and not report.results:
        raise VerificationError("there is no equation to check")
    return report
