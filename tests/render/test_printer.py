"""Printed formulas say what their expressions say, in the order that a person writes."""

import random
import re

import mpmath
import pytest
import sympy
from lark import Lark, Transformer, v_args
from sympy import Dummy, Integral, MatrixSymbol, Rational, Sum, Symbol, exp, oo, pi, sqrt

import symbayes as sb
from symbayes import special
from symbayes.calculus.nodes import indicator
from symbayes.families.family import FAMILIES
from symbayes.special import Element, Mean, over

a, b, p, x, mu, sigma, tau, theta = sympy.symbols("a b p x mu sigma tau theta", positive=True)
n, i = sympy.symbols("n i", integer=True, positive=True)
LETTERS = {"a": a, "b": b, "p": p, "x": x, "n": n, "μ": mu, "σ": sigma, "θ": theta}

# What a reader assumes. A slash ends its term, so that `a/b c` and `a/b/c` are errors here.
READER = Lark(
    r"""
    ?start: term | "-" term -> neg | start "+" term -> add | start "-" term -> sub
    ?term: product | product "/" factor -> div
    ?product: factor | product "*"? factor -> mul
    ?factor: atom | atom "^" atom -> pow | "√" atom -> root
    ?atom: NUMBER -> number | LETTER -> letter | "(" start ")" | "@" FUNCTION "(" start ")" -> apply
    NUMBER: /\d+(?!\d)/
    LETTER: /[abpxnμσθπeA-Z](_\d+)?/
    FUNCTION: "exp" | "log" | "Γ" | "Φ"
    %ignore " "
    """,
    parser="lalr",
)


@v_args(inline=True)
class Arithmetic(Transformer):
    from operator import add, mul, neg, pow, sub
    from operator import truediv as div

    def __init__(self, look_up):
        self.letter = look_up

    def number(self, digits):
        return mpmath.mpf(str(digits))

    def root(self, value):
        return mpmath.sqrt(value)

    def apply(self, name, value):
        return {"exp": mpmath.exp, "log": mpmath.log, "Γ": mpmath.gamma, "Φ": mpmath.ncdf}[name](value)


def read(source, values, names=()):
    def look_up(children):
        name = str(children[0])
        return read(names[name], values, names) if name in names else values[name]

    source = re.sub(r"(exp|log|Γ|Φ)", r"@\1", source.translate(str.maketrans("[]{}−·×", "()()-**")))
    return Arithmetic(look_up).transform(READER.parse(source))


def from_text(text):
    text = text.replace("½", "(1/2)")
    lowered = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
    return re.sub("[⁰¹²³⁴-⁹⁻]+", lambda found: f"^({found[0].translate(lowered)})", text)


def from_latex(latex):
    latex = re.sub(r"\\(left|right|bigg?[lr]|quad|\\\[1ex\]|[,!\\]|(begin|end)\{[a-z]+\})|[&\n]", " ", latex)
    latex = re.sub(r"([A-Z])_\{(\d+)\}", r"\1_\2", latex.replace(r"\{", "(").replace(r"\}", ")"))
    while found := re.search(r"\\t?frac\{", latex):
        depth, end, closed = 0, found.end() - 1, []
        while len(closed) < 2:
            depth += {"{": 1, "}": -1}.get(latex[end], 0)
            end += 1
            closed += [end] * (depth == 0)
        above, below = latex[found.end() - 1 : closed[0]], latex[closed[0] : end]
        latex = f"{latex[: found.start()]}({above}/{below}){latex[end:]}"
    words = {"mu": "μ", "sigma": "σ", "theta": "θ", "pi": "π", "Gamma": "Γ", "Phi": "Φ", "sqrt": "√", "cdot": "*"}
    latex = re.sub(r"\\([A-Za-z]+)", lambda found: (words | {"times": "*"}).get(found[1], found[1]), latex)
    return re.sub(r"log ([^\s(](?:_\d+)?)", r"log(\1)", re.sub(r"log \s+", "log ", latex))


def positive(rng, depth):
    """A random expression whose value is positive and of moderate size."""
    if depth == 0:
        numbers = [Rational(rng.randint(1, 9), rng.randint(1, 4)), pi, sqrt(2), sqrt(2 * pi), sqrt(6)]
        return rng.choice([*LETTERS.values(), *numbers])
    u, v = positive(rng, depth - 1), positive(rng, depth - 1)
    exponents = [2, -1, -2, Rational(1, 2), -Rational(1, 2), -Rational(3, 2), -n / 2, 1 - a, -a - b, (1 - n) / 2]
    return rng.choice(
        [
            lambda: u + v,
            lambda: u * v,
            lambda: u / v,
            lambda: u * v ** rng.choice(exponents),
            lambda: u * exp(-v / (v + 2) - rng.choice([0, a, x / 2])),
            lambda: (u - v) ** 2 + 1 / u,
            lambda: u * sympy.log(1 + v),
            lambda: sympy.gamma(a + 1 / (1 + v)) / u,
            lambda: u * sb.Phi(-v / (1 + v)),
        ]
    )()


def sample(seed, depth):
    rng = random.Random(seed)
    u, v, w = (positive(rng, depth) for _ in range(3))
    expression = rng.choice([u - v * w, -u * (v - w), u / (-v - w), u * sympy.log(x) * (-v - w) ** 3])
    point = {name: mpmath.mpf(rng.uniform(0.5, 2)) for name in LETTERS}
    plain = expression.replace(sb.Phi, lambda z: (1 + sympy.erf(z / sqrt(2))) / 2)
    truth = sympy.lambdify(list(LETTERS.values()), plain, "mpmath")(*point.values())
    return expression, point | {"π": +mpmath.pi, "e": +mpmath.e}, truth


@pytest.mark.parametrize("seed", range(120))
def test_both_notations_read_back_to_the_same_value(seed):
    with mpmath.workdps(40):
        expression, point, truth = sample(seed, 1 + seed % 2)
        assert mpmath.almosteq(read(from_text(sb.text(expression)), point), truth, 1e-25)
        assert mpmath.almosteq(read(from_latex(sb.latex(expression)), point), truth, 1e-25)


@pytest.mark.parametrize("seed", range(15))
def test_broken_lines_and_named_parts_keep_the_value(seed):
    with mpmath.workdps(40):
        expression, point, truth = sample(seed, 3)
        main, _, where = sb.latex(expression, width=160).replace("\n{}", "\n").partition(r"\text{where}")
        definitions = (part.split("=") for part in from_latex(where).split(",") if part.strip())
        names = {name.strip(): value for name, value in definitions}
        assert mpmath.almosteq(read(from_latex(main), point, names), truth, 1e-25)


xi = Element(Symbol("x", real=True), i)
xbar = Mean(xi, (i, 1, n))


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ((mu * sigma**2 + tau**2 * x) / (sigma**2 + tau**2), "(σ²μ + τ²x)/(σ² + τ²)"),
        (1 - p, "1 − p"),
        (a + n - 1, "a + n − 1"),
        ((mu - x) ** 2, "(x − μ)²"),
        ((mu - theta) ** 2, "(θ − μ)²"),
        (n / 2 - Rational(1, 2), "(n − 1)/2"),
        (1 / sqrt(2 * pi * sigma**2), "1/√(2πσ²)"),
        ((2 * pi) ** (-n / 2) * sigma**-n, "1/(2πσ²)^(n/2)"),
        (exp(-((theta - x) ** 2) / (2 * sigma**2)), "exp{−(x − θ)²/(2σ²)}"),
        (b**a * (b + n) ** (-a - x), "b^a/(b + n)^(a + x)"),
        (a * theta**2 - 2 * b * theta + x, "aθ² − 2bθ + x"),
        (n * xbar + over(Sum, (xbar - xi) ** 2, (i, 1, n)), "nx̄ + Σᵢ₌₁ⁿ (xᵢ − x̄)²"),
        (over(Sum, xi, (i, 1, n)) ** 2, "(Σᵢ₌₁ⁿ xᵢ)²"),
        (special.Largest(xi, (i, 1, n)), "maxᵢ xᵢ"),
        (special.Largest(xi, (i, 1, n - 1)), "max_(1≤i≤n − 1) xᵢ"),
        (Mean(xi, (i, 1, n - 1)), "(1/(n − 1)) Σᵢ₌₁^(n − 1) xᵢ"),
        (xi / over(Sum, xi, (i, 1, n)), "xᵢ/(Σₖ₌₁ⁿ xₖ)"),
        (over(Sum, (xi - over(Sum, xi, (i, 1, n))) ** 2, (i, 1, n)), "Σᵢ₌₁ⁿ (xᵢ − Σₖ₌₁ⁿ xₖ)²"),
        (sympy.And(n / 2 > 1, n / 2 > Rational(3, 2), n > 1), "n > 3"),
        (Symbol("xnew") * a**2, "a² x_new"),
        (indicator((theta > a) & (theta <= b)), "𝟙{a < θ ≤ b}"),
        (special.BetaI(a, b, p, 1 - p), "Iₚ(a, b)"),
        (special.Hyp1F1(a, b, -x), "₁F₁(a; b; −x)"),
        (a * special.Expm1(x), "a(e^x − 1)"),
        (sb.PhiInverse(Rational(39, 40)), "Φ⁻¹(0.975)"),
        (special.Requirement(xi, ">=", 0, plates=[(i, 1, n)]), "xᵢ ≥ 0 for i = 1, …, n"),
        (sb.Normal(mu, sd=sigma), "𝒩(μ, σ²)"),
        (sb.Normal(mu, sd=sigma, lower=0), "𝒩(μ, σ²) truncated to [0, ∞)"),
        (sb.Gamma(a, scale=b), "Gamma(a, scale = b)"),
        (sb.Mixture([p, 1 - p], [sb.Point(0), sb.Beta(a, b)]), "pδ₀ + (1 − p) Beta(a, b)"),
    ],
)
def test_text_reads_as_in_a_textbook(expression, text):
    assert sb.text(expression) == text


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("lam", r"\lambda"),
        ("θ", r"\theta"),
        ("theta0", r"\theta_{0}"),
        ("mu_n", r"\mu_{n}"),
        ("sigma2", r"\sigma^{2}"),
        ("xbar", r"\bar{x}"),
        ("xnew", r"x_{\mathrm{new}}"),
        ("base_rate", r"\mathrm{base\_rate}"),
        (r"50% \input{x}", r"\mathrm{50\%\ \backslash input\{x\}}"),
    ],
)
def test_names(name, latex):
    assert sb.latex(Symbol(name)) == latex


def test_numbers_of_thousands_of_digits():
    assert sb.text(3 * sympy.Integer(10) ** 5000 * a + b) == "3·10⁵⁰⁰⁰ a + b"
    assert sb.latex(sympy.Integer(10) ** 5000 - 1) == "9" * 5000


def test_a_word_never_touches_its_neighbour():
    assert sb.latex(exp(-2 * Symbol("rate", positive=True) * x)) == r"e^{-2\, \mathrm{rate}\, x}"


def test_sigma2_is_a_second_sigma_beside_a_first():
    assert sb.text(Symbol("sigma1") + Symbol("sigma2")) == "σ₁ + σ₂"
    assert sb.text(Symbol("sigma2") ** 2) == "σ⁴"


def test_different_symbols_never_look_alike():
    symbols = [Symbol("lam"), Symbol("lambda"), Symbol("λ"), Dummy("lam"), Dummy("lam")]
    for show in (sb.text, sb.latex):
        assert len(set(show(symbols)[1:-1].split(", "))) == len(symbols)
    assert sb.text(Symbol("xbar") - xbar) == "x̄ − (1/n) Σᵢ₌₁ⁿ xᵢ"


def test_bound_variables_share_a_letter_only_when_apart():
    s, t = Dummy("t"), Dummy("t")
    assert sb.text([over(Integral, s, (s, 0, 1)), over(Integral, t, (t, 0, oo))]) == "(∫₀¹ t dt, ∫₀^∞ t dt)"
    assert sb.text(over(Integral, s / t, (s, 0, 1), (t, 1, 2))) == "∫₁² ∫₀¹ t/u dt du"


def test_matrices_are_bold_and_keep_their_order():
    design, beta = MatrixSymbol("X", n, 2), MatrixSymbol("beta", 2, 1)
    assert sb.latex((design.T * design).inv() * beta) == r"(\mathbf{X}^{\top} \mathbf{X})^{-1} \boldsymbol{\beta}"


def test_chosen_latex_takes_scripts():
    assert sb.latex(tau**2 + a, {"tau": r"\sigma_0", a: r"\alpha"}) == r"\alpha + {\sigma_0}^{2}"


@pytest.mark.parametrize("family", [f for f in FAMILIES.values() if f.family not in ("Mixture", "Density", "Mass")])
def test_every_family_shows_each_parameter(family):
    letters = dict(zip((parameter.name for parameter in family.declared), "ABCD", strict=False))
    law = object.__new__(family)
    law.parameters = {name: Symbol(f"{letter}7") for name, letter in letters.items()}
    assert all(f"{letter}_{{7}}" in sb.latex(law) for letter in letters.values())


def test_every_special_function_has_a_notation():
    kinds = [kind for kind in vars(special).values() if isinstance(kind, type) and issubclass(kind, sympy.Function)]
    assert len(kinds) > 20
    for kind in kinds:
        node = kind(*sympy.symbols("a b c d f g")[: min(kind.nargs)])
        assert "operatorname{" + kind.__name__ not in sb.latex(node)


def test_sympy_and_jupyter_use_the_same_printer():
    model = sb.Model("theta ~ Normal(mu, var=tau^2); x ~ Normal(theta, var=sigma^2); observe x")
    mean = r"\frac{\sigma^{2} \mu + \tau^{2} x}{\sigma^{2} + \tau^{2}}"
    assert sympy.latex(model.query("E(theta)")) == mean
    assert mean in model.posterior("theta")._repr_latex_()
    assert sympy.latex(special.Expm1(x) * a) == r"a (e^{x} - 1)"
    assert sympy.latex(sb.Phi(x) ** 2) == r"\Phi(x)^{2}"


def test_text_is_refused_rather_than_parsed():
    with pytest.raises(sb.ModelError, match="not str"):
        sb.latex("x + 1")


def test_a_formula_that_doubles_at_every_level_is_refused():
    expression = x
    for _ in range(24):
        expression = sympy.Function("f")(expression, expression)
    with pytest.raises(sb.UnsupportedError, match="too long to print"):
        sb.latex(expression)
