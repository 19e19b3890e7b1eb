"""Whether a sampler's draws have the true posterior's means, spreads and tails."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import copysign, isfinite, log10, sqrt
from os import PathLike
from typing import Any

import numpy as np
from sympy import Tuple

from symbayes.budget import DEFAULT
from symbayes.errors import DomainError, PrecisionError, SymbayesError, UnsupportedError
from symbayes.inference.members import GeneralMembers
from symbayes.oracle import evaluate
from symbayes.special import free
from symbayes.testing.draw_files import chains_of

TAILS = (0.05, 0.95)
# Half of the promised rate, since the scores are only nearly normal.
FALSE_ALARMS = 1 / 2000
FEWEST_EFFECTIVE_DRAWS, AMPLE_DRAWS = 20, 400
MOST_MEMBERS, WORST_SHOWN, DIGITS = 200, 5, 5
# An effective sample size is itself an estimate, with about one degree of freedom for this many effective draws.
# A tail is visited in a few long stays, so it has fewer.
DRAWS_TO_A_DEGREE, TAIL_DRAWS_TO_A_DEGREE = 5, 20


@dataclass(frozen=True)
class Comparison:
    quantity: str
    summary: str
    drawn: float
    true: float
    score: float
    """The draws less the truth, in Monte Carlo standard errors: nearly standard normal for right draws."""
    effective_draws: float

    def __str__(self) -> str:
        gap = f"{abs(self.score):.1f} standard errors too {'high' if self.score > 0 else 'low'}"
        return f"{self.quantity}, {self.summary}: {self.drawn:.4g} for {self.true:.4g}, {gap}"


@dataclass(frozen=True, repr=False)
class DrawsReport:
    comparisons: list[Comparison]
    """The worst first."""
    limit: float
    """The size of score that right draws pass somewhere in fewer than one run in 1,000."""
    stuck: list[str]
    """Quantities with too few effective draws to be judged."""
    notes: list[str]
    """What was left out, and why."""

    @property
    def failures(self) -> list[Comparison]:
        return [each for each in self.comparisons if abs(each.score) > self.limit]

    @property
    def passed(self) -> bool:
        return not (self.failures or self.stuck)

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """The scores of the worst 40 quantities, as a Matplotlib figure.

        >>> import numpy as np
        >>> draws = {"t": np.random.default_rng(0).normal(size=1000)}
        >>> figure = check_draws(draws, sb.Model("t ~ Normal(0, sd=1)")).plot()
        """
        from symbayes.render.plots import saved, scores_figure

        scores: dict[str, dict[str, float]] = {}
        for each in self.comparisons:
            scores.setdefault(each.quantity, {})[each.summary] = each.score
        return saved(scores_figure(dict(list(scores.items())[:40]), self.limit), path)

    def __repr__(self) -> str:
        verdict = "agree with" if self.passed else "differ from" if self.failures else "cannot be judged against"
        count = f"{len(self.failures)} of {len(self.comparisons)} comparisons are over {self.limit:.1f} standard errors"
        lines = [f"The draws {verdict} the posterior: {count}. The worst:"]
        lines += [f"  {each}" for each in self.comparisons[:WORST_SHOWN]]
        if self.stuck:
            lines.append(f"Fewer than {FEWEST_EFFECTIVE_DRAWS} draws are effective for {', '.join(self.stuck[:20])}.")
        return "\n".join([*lines, *self.notes])


@dataclass(frozen=True)
class Truth:
    """What is known of one quantity's posterior."""

    mean: float | None
    variance: float | None
    fourth: float | None
    """The fourth central moment."""
    tails: dict[float, tuple[float, float, float]]
    """For each level, its quantile, and the probabilities below it and up to it, which differ at an atom."""


def check_draws(draws: Any, model: Any, *, names: Iterable[str] | None = None) -> DrawsReport:
    """Compare each variable's mean, standard deviation and 5% and 95% quantiles with the truth.

    A mean's score is (x̄ − μ)/(σ/√n), where n is ArviZ's effective sample size; the limit on the scores allows for
    their number. `draws` is an ArviZ object, CmdStan's CSV files, or a dict of arrays with the chains and draws first.

    >>> import numpy as np, symbayes as sb
    >>> model = sb.Model("p ~ Beta(1, 1); x ~ Binomial(10, p); observe x").given(x=3)
    >>> rng = np.random.default_rng(0)
    >>> check_draws({"p": rng.beta(4, 8, 4000)}, model).passed, check_draws({"p": rng.beta(3, 7, 4000)}, model).passed
    (True, False)
    """
    shapes = _shapes(model, names)
    chains = chains_of(draws, shapes)
    if not (drawn := {name for name, _ in chains}):
        raise DomainError(f"the draws have none of the model's unknowns ({', '.join(shapes)})")
    if names is not None and (absent := shapes.keys() - drawn):
        raise DomainError(f"the draws have no {min(absent)}")
    comparisons, reasons, general = list[Comparison](), dict[str, list[str]](), GeneralMembers(model)
    for name in (name for name in shapes if name in drawn):
        members = [indices for own, indices in chains if own == name]
        if len(members) > MOST_MEMBERS:
            reasons.setdefault(f"only the first {MOST_MEMBERS} members are checked", []).append(name)
        for indices in members[:MOST_MEMBERS]:
            quantity, values = name + str(list(indices)) * bool(indices), chains[name, indices]
            if not np.isfinite(values).all() or values.shape[1] < 8:
                raise DomainError(f"{quantity} needs at least 8 draws in each chain, all of them finite")
            truth, left_out = _truth(model, general, quantity, values)
            for reason in left_out:
                reasons.setdefault(reason, []).append(quantity)
            comparisons += compared(quantity, values, truth)
    notes = [f"Left out for {', '.join(own[:5])}{', …' * (len(own) > 5)}: {reason}." for reason, own in reasons.items()]
    if not comparisons:
        raise UnsupportedError("\n".join(["nothing could be compared", *notes]))
    stuck = list(dict.fromkeys(each.quantity for each in comparisons if each.effective_draws < FEWEST_EFFECTIVE_DRAWS))
    if not stuck and (least := min(comparisons, key=lambda each: each.effective_draws)).effective_draws < AMPLE_DRAWS:
        notes.append(
            f"Only {least.effective_draws:.0f} draws are effective for {least.quantity}, so a fault could hide."
        )
    comparisons.sort(key=lambda each: -abs(each.score))
    return DrawsReport(comparisons, limit_for(len(comparisons)), stuck, notes)


def assert_draws(draws: Any, model: Any, *, names: Iterable[str] | None = None) -> DrawsReport:
    """Raise `AssertionError` unless `check_draws` passes the draws; return its report.

    >>> import numpy as np
    >>> assert_draws({"t": np.random.default_rng(0).normal(size=1000)}, sb.Model("t ~ Normal(0, sd=1)")).passed
    True
    """
    __tracebackhide__ = True  # for pytest
    if not (report := check_draws(draws, model, names=names)).passed:
        raise AssertionError(str(report))
    return report


def limit_for(count: int) -> float:
    """By Bonferroni's inequality."""
    from scipy.special import ndtri  # slow to load

    return float(-ndtri(FALSE_ALARMS / (2 * count)))


def _shapes(model: Any, names: Iterable[str] | None) -> dict[str, tuple[int, ...]]:
    """Of the unknowns, and the derived quantities that depend on them."""
    if not hasattr(model, "graph"):
        raise DomainError(f"expected the draws and then an sb.Model with its data, not a {type(model).__name__}")
    graph = model.graph
    unknown = graph.random - graph.observed
    unknown |= {each.symbol for each in graph.definitions if free(each.value) & unknown} - graph.observed
    shapes = {}
    for name in (name for name, symbol in graph.symbols.items() if symbol in unknown):
        sizes = model.bound(Tuple(*graph.layouts[name].sizes)) if name in graph.layouts else ()
        if sizes and free(sizes):
            raise DomainError(f"no value is given for {', '.join(sorted(map(str, free(sizes))))}")
        shapes[name] = tuple(int(evaluate(size)) for size in sizes)
    wanted = list(shapes) if names is None else [names] if isinstance(names, str) else list(names)
    if strays := [name for name in wanted if name not in shapes]:
        raise DomainError(f"{strays[0]} is not among the model's unknowns ({', '.join(shapes)})")
    return {name: shapes[name] for name in wanted}


def _truth(model: Any, general: GeneralMembers, quantity: str, values: np.ndarray) -> tuple[Truth, list[str]]:
    """With what was left out of it, and why."""
    scale, refusals = float(np.subtract(*np.quantile(values, (0.9, 0.1))) or 1), list[SymbayesError]()
    left_out: list[str] = []
    # A narrow posterior far from 0 needs more digits.
    digits = DIGITS + int(log10(max(abs(np.median(values)) / scale, 1)))

    def number(query: str, at: float, **how: Any) -> Any:
        if (value := general.value(query, quantity, DEFAULT, {"at_": repr(at)}, **how)) is not None:
            return value
        if free(asked := model.query(query.replace("at_", f"({at!r})").format(quantity))):
            raise SymbayesError(f"no value is given for {', '.join(sorted(map(str, free(asked))))}")
        return evaluate(asked, **how)

    def answer(query: str, size: float, summary: str, moment: str = "", at: float = 0) -> float | None:
        try:
            if isfinite(value := float(number(query, at, digits=digits, atol=size * 10.0**-DIGITS))):
                return value
        except (UnsupportedError, PrecisionError) as refusal:
            refusals.append(refusal)
            left_out.append(f"the {summary} could not be computed ({refusal})")
            return None
        except DomainError:
            if not moment:
                raise
        left_out.append(f"the {summary}, since the {moment} is not finite")
        return None

    mean = variance = fourth = None
    if (mean := answer("E({})", scale, "mean and sd", "mean")) is not None:
        variance = answer("Var({})", scale**2, "mean and sd", "variance")
    if variance:
        fourth = answer("E(({} - at_)^4)", variance**2, "sd", "fourth moment", mean or 0)
    tails, has_ties = {}, len(np.unique(values)) < values.size / 2
    for level in TAILS:
        if (point := answer(f"quantile({{}}, {level})", scale, "tails")) is not None:
            tails[level] = (point, level, level)
            # Only where the draws repeat can an atom matter, and only at a draw.
            if has_ties and np.isclose(
                nearest := float(values.flat[abs(values - point).argmin()]), point, 0, scale * 1e-3
            ):
                gap = scale * 1e-6
                sides = [answer("P({} < at_)", 1, "tails", at=nearest + step) for step in (-gap, gap)]
                tails[level] = (nearest, sides[0] or 0.0, sides[1] or 1.0)
    if refusals and not (tails or variance is not None):
        raise refusals[0]
    return Truth(mean, variance, fourth, tails), left_out


def _effective(values: np.ndarray) -> float:
    """At most the number of draws: where a sampler beats independence, the test is only more cautious."""
    from arviz_stats.base import array_stats  # slow to load

    with np.errstate(all="ignore"), suppress(ValueError):
        return float(np.fmin(array_stats.ess(values.astype(float), method="mean"), values.size))
    return float(values.size)


def compared(quantity: str, values: np.ndarray, truth: Truth) -> Iterator[Comparison]:
    from scipy.special import ndtri_exp, rel_entr  # slow to load
    from scipy.stats import t

    def comparison(summary: str, drawn: float, true: float, ratio: float, count: float) -> Comparison:
        # From Student's t to the normal score with the same tail.
        tail = t.logsf(abs(ratio), max(count / (TAIL_DRAWS_TO_A_DEGREE if "%" in summary else DRAWS_TO_A_DEGREE), 1))
        score = copysign(min(-ndtri_exp(tail), abs(ratio), 1e6), ratio)
        return Comparison(quantity, summary, float(drawn), true, float(score), count)

    def ratio_of(terms: np.ndarray, expected: float, variance: float) -> tuple[float, float]:
        # A rare far draw raises the sample's variance with its mean, and its absence lowers both.
        count, gap = _effective(terms), terms.mean() - expected
        error = sqrt(max(variance, terms.var()) / count)
        return gap / (error or 1e-9 * abs(expected) or 1e-300), count

    if truth.mean is not None and truth.variance is not None:
        yield comparison("mean", values.mean(), truth.mean, *ratio_of(values, truth.mean, truth.variance))
        if truth.fourth is not None:
            squares, spread = (values - truth.mean) ** 2, truth.fourth - truth.variance**2
            yield comparison(
                "sd", sqrt(squares.mean()), sqrt(truth.variance), *ratio_of(squares, truth.variance, spread)
            )
    for level, (point, below, up_to) in truth.tails.items():
        drawn, ratios = np.quantile(values, level), []
        count = min(_effective(values <= drawn), _effective(values <= point))
        for share, chance in {((values < point).mean(), below), ((values <= point).mean(), up_to)}:
            # The signed root of a binomial likelihood ratio, which stays nearly normal where few draws are in a tail.
            divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
            ratios.append(copysign(sqrt(2 * count * max(divergence, 0)), chance - share))
        yield comparison(f"{level:.0%} quantile", drawn, point, max(ratios, key=abs), count)
