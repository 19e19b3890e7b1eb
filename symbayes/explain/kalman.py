"""The Kalman filter for a Gaussian chain of scalars."""

from __future__ import annotations

from sympy import Basic, Eq, Expr, Mul, Product, S, Sum, Tuple, log, oo

from symbayes.calculus.factors.densities import expressions_of
from symbayes.calculus.rules.scans.gaussian import GaussianPath
from symbayes.calculus.steps import Equation, Factors, Given, Pdf, Ratio, Terms
from symbayes.check.checks import UpToConstant
from symbayes.check.declared import density_of, total, whole_of
from symbayes.explain.page import Page
from symbayes.special import Element, Fold, Plate, cases, free, nodes, over, replace


def tell_filter(page: Page, path: GaussianPath) -> None:
    """By induction: the check takes the law at one time through the model's own densities to the next."""
    markov, t = path.markov, page.index("t")
    has_gains = _tell_gains(page, path, t)
    data = list(dict.fromkeys(whole_of(reading.node) for reading in markov.readings))
    seen = [Pdf(f"D_{t}", data)] if data else []
    others = [page.shown(other) for other in path.parameters["given"]]
    # A forecast starts from data that are no readings of the chain.
    others += [
        each for each in page.data if each not in data and each in free(Tuple(*map(expressions_of, markov.laws)))
    ]
    lines, against = [], {}
    for time, plates in ((S.One, ()), (t, (Plate(t, S(2), path.length),))):
        state, old = Element(markov.symbol, time), markov.state
        if path.start.noise == 0 and not plates:
            continue
        if not plates:
            prior = density_of(markov.start, state)
        elif path.start.noise == 0:
            plates = (Plate(t, S(3), path.length),)
        if plates:
            prior = total(density_of(path.filtered(t - 1), old) * density_of(markov.move, state), old, -oo, oo)
        readings = (each.meeting.total(Product, each.law.under(()).pdf(each.node)) for each in markov.readings)
        reference = replace(prior * replace(Mul(*readings), {old: state}), {markov.time: time})
        left = Given(state, *others, *(Pdf(f"D_{time}", data) for _ in seen))
        lines.append(Equation.of(left, path.filtered(time), relation="~", plates=plates))
        against[left] = UpToConstant(reference)
    sentence = [*(["Given ", *seen, ", the data up to time ", t, ", each"] if seen else ["Each"]), " state is normal"]
    page.add("The Kalman filter", [*sentence, ":" if has_gains or not seen else _BY_PRECISION], *lines, against=against)


def _tell_gains(page: Page, path: GaussianPath, t: Basic) -> bool:
    """With one datum at each time, the recursions take their textbook form: predict, and correct by a gain."""
    markov, start, move = path.markov, path.start, path.move
    if len(markov.readings) != 1 or path.basis != [1] or start.noise == 0 or path.scale != 1:
        return False
    (reading,), (sensor,) = markov.readings, path.sensors
    if reading.meeting.total(Sum, S.One) != 1 or not all(
        isinstance(part, Fold) for part in path.filtered(t).parameters.values()
    ):
        return False

    def at(value: Expr, time: Basic = t) -> Expr:
        return replace(value, {markov.time: time})

    def filtered(time: Basic) -> tuple[Basic, ...]:
        return page.shown(path.filtered(time)).args

    (m, P), (m_before, P_before) = filtered(t), filtered(t - 1)
    page.meanings |= page.recursions.taken_over()
    y, offset, c, noise = (
        at(replace(part, reading.meeting.swaps)) for part in (reading.node, sensor.offset, sensor.slope, sensor.noise)
    )
    times, later = (Plate(t, S.One, path.length),), (Plate(t, S(2), path.length),)
    guess, R, e, spread, K = (page.symbol(*names, plates=times) for names in _LETTERS)
    lines, meanings = [], dict[Basic, Basic]()
    for name, first, then in (
        (guess, start.offset, at(move.offset) + at(move.slope) * m_before),
        (R, start.noise, at(move.slope) ** 2 * P_before + at(move.noise)),
    ):
        one, first = replace(name, {t: S.One}), at(first, S.One)
        lines += [Equation.of(one, first), Equation.of(name, then, plates=later)]
        meanings |= {one: first, name: cases((first, Eq(t, 1)), (then, True))}
    sentence = ["Write ", m, " and ", P, " for the mean and variance of a state, given the data so far. "]
    page.add("Predict", [*sentence, "Before its own datum is seen, they are:"], *lines, against=meanings)
    gains = {e: y - offset - c * guess, spread: c**2 * R + noise, K: Ratio(c * R, spread)}
    page.meanings |= meanings | gains
    corrected = {m: Terms(guess, Factors(K, e)), P: Factors(1 - c * K, R)}
    sentence = ["The error ", e, " in predicting ", y, " has variance ", spread, ", and moves the mean by the gain ", K]
    page.add("Correct", [*sentence, ":"], *(Equation.of(*pair, plates=times) for pair in (gains | corrected).items()))
    sums = {"Q": e**2 / spread, "L": log(spread / noise)}
    for fold in (node for node in nodes(path.log_evidence()) if isinstance(node, Fold)):
        page.areas[fold] = over(Sum, sums[fold.args[0].name], *times)
    return True


_BY_PRECISION = (
    ". Averaging over the state before it predicts it, and its own data add their precision to that of the prediction:"
)
_LETTERS = (("a", "f", "g"), ("R", "U"), ("e", "d"), ("S", "F"), ("K", "G"))
"""For the predicted mean and variance, the error of prediction and its variance, and the gain."""
