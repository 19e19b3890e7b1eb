"""Every operation's translation, written once for `sb.code` and `lambdify`.

`{0}` is an argument, and `{g0}` the same in brackets if it needs them. Names that start with `sb_` or `mp_` are
helpers. C works in long double.
Where NumPy has no entry its code calls mpmath, and where C has none the answer is refused.
"""

from typing import NamedTuple


class Translation(NamedTuple):
    numpy: str | None
    mpmath: str | None
    c: str | None = None


def _same(text: str) -> Translation:
    return Translation(text, text, text)


def _helper(call: str) -> Translation:
    return Translation(f"sb_{call}", f"mp_{call}", f"sb_{call}")


def _library(name: str, numpy: str = "") -> Translation:
    return Translation(f"{numpy or 'np.' + name}({{0}})", f"mp.{name}({{0}})", f"{name}l({{0}})")


T = Translation
FUNCTIONS: dict[str, Translation] = {
    **{sign: _same(f"{{g0}} {sign} {{g1}}") for sign in ("<", "<=", ">", ">=", "==", "!=")},
    **{name: _library(name) for name in ("exp", "log", "sqrt", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _library(name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "negative": _same("-{g0}"),
    "share": _same("{g0} / {g1}"),
    "divide": T("{g0} / {g1}", "{g0} / {g1}", "sb_divide({0}, {1})"),
    "divide by positive": T("{g0} / {g1}", "mp_divide({0}, {1})", "{g0} / {g1}"),
    "square": T("{g0} ** 2", "{g0} ** 2", "sb_square({0})"),
    "Pow": T("np.power({0}, {1})", "mp_power({0}, {1})", "powl({0}, {1})"),
    "true": T("np.True_", "True", "1"),
    "false": T("np.False_", "False", "0"),
    "And": T("{g0} & {g1}", "{g0} and {g1}", "{g0} && {g1}"),
    "Or": T("{g0} | {g1}", "{g0} or {g1}", "{g0} || {g1}"),
    "Not": T("np.logical_not({0})", "not {g0}", "!{g0}"),
    "integer": T("np.floor({0}) == {g0}", "mp.isint({0})", "floorl({0}) == {g0}"),
    "close": _helper("close({0}, {1})"),
    "Pi": T("sb_pi(real)", "+mp.pi", "3.14159265358979323846L"),
    "Exp1": T("np.exp(real(1))", "+mp.e", "2.71828182845904523536L"),
    "EulerGamma": T('real("0.57721566490153286061")', "+mp.euler", "0.57721566490153286061L"),
    "Abs": T("np.abs({0})", "abs({0})", "fabsl({0})"),
    "sign": T("np.sign({0})", "mp.sign({0})", "sb_sign({0})"),
    "ceiling": _library("ceil"),
    "atan2": T("np.atan2({0}, {1})", "mp.atan2({0}, {1})", "atan2l({0}, {1})"),
    "cot": T("1 / np.tan({0})", "mp.cot({0})", "1 / tanl({0})"),
    "nearest": T("np.rint({0})", "mp.nint({0})", "rintl({0})"),
    "Max": T("np.maximum({0}, {1})", "max({0}, {1})", "sb_max({0}, {1})"),
    "Min": T("np.minimum({0}, {1})", "min({0}, {1})", "-sb_max(-{g0}, -{g1})"),
    "Log1p": _library("log1p"),
    "Expm1": _library("expm1"),
    "middle": _helper("middle({0}, {1})"),
    "halvings": T("80", "mp.mp.prec + 64", "96"),
    "not a number": T("np.nan", "+mp.nan", "NAN"),
    # Error bounds, in roundoffs.
    "roundoff": T("np.finfo(real).eps", "mp.eps", "LDBL_EPSILON"),
    "coarseness": T("sb_coarseness(real)", None),
    "real": T("real({0})", None),
    "float64": T("np.float64({0})", None),
    "size": T("np.abs({0})", "mp_size({0})", "sb_size({0})"),
    "norm": T("sb_norm({0})", "mp_size({0})"),
    "spread": T("{g0} / np.abs({1})", "mp_spread({0}, {1})", "sb_spread({0}, {1})"),
    "nudged": _helper("nudged({0}, {1})"),
    "change": _helper("change({0}, {1})"),
    "spill": T("2.0**-1021", None, "sb_spill({0}, {1})"),
    "flush": T("2.0**-967", None),
    "short": T("np.float32({0}) == {g0}", "mp.mpf({0}).bc <= 24", "(float){g0} == {g0}"),
    "doubt": _helper("doubt({0}, {1}, {2})"),
    "bounded": T(None, "mp_bounded({0})"),
    "gap": T(None, "mp_gap({0}, {1}, {2})"),
    "lost": T("sb_lost({0}, {1})", None, "sb_lost({0}, {1})"),
    # Gamma and its relatives.
    "gamma": T("sc.gamma({0})", "mp.gamma({0})", "tgammal({0})"),
    "factorial": T("sc.gamma({g0} + 1)", "mp.factorial({0})", "tgammal({g0} + 1)"),
    "loggamma": T("sb_log_gamma({0})", "mp.loggamma({0})", "lgammal({0})"),
    "sign of gamma": T("sb_gamma_sign({0})", None, "sb_gamma_sign({0})"),
    "sign of power": T("sb_power_sign({0}, {1})", None, "({g0} < 0 ? powl(-1, {1}) : 1)"),
    "log rising": _helper("log_rising({0}, {1})"),
    "log gamma density": _helper("log_gamma_density({0}, {1})"),
    "log trials": _helper("log_trials({0}, {1}, {2}, {3}, {4})"),
    "beta": T(None, "mp_gammas(mp.beta, {0}, {1})"),
    "binomial": T(None, "mp_gammas(mp.binomial, {0}, {1})"),
    "digamma": T("sb_digamma({0})", "mp_digamma({0})", "sb_polygamma(0, {0})"),
    "polygamma": T("sc.polygamma({0}, {1})", "mp.polygamma({0}, {1})", "sb_polygamma({0}, {1})"),
    "GammaP": T(
        "sb_gamma_tail({0}, {1}, False)", "mp_gamma_tail({0}, {1}, False)", "expl(sb_log_gamma_tail({0}, {1}, 0))"
    ),
    "GammaQ": T(
        "sb_gamma_tail({0}, {1}, True)", "mp_gamma_tail({0}, {1}, True)", "expl(sb_log_gamma_tail({0}, {1}, 1))"
    ),
    "UpperGamma": T(None, "mp.gammainc({0}, {1})"),
    "BetaI": _helper("beta_tail({0}, {1}, {2}, {3})")._replace(c="expl(sb_log_beta_tail({0}, {1}, {2}, {3}))"),
    "log GammaP": T("sb_log_gamma_tail({0}, {1}, False)", None, "sb_log_gamma_tail({0}, {1}, 0)"),
    "log GammaQ": T("sb_log_gamma_tail({0}, {1}, True)", None, "sb_log_gamma_tail({0}, {1}, 1)"),
    "log BetaI": T("sb_log_beta_tail({0}, {1}, {2}, {3})", None, "sb_log_beta_tail({0}, {1}, {2}, {3})"),
    "HurwitzZeta": T("sc.zeta({0}, {1})", "mp_zeta({0}, {1})"),
    # The normal law.
    "erf": _library("erf", "sc.erf"),
    "erfc": T("sc.erfc({0})", "mp_erfc({0})", "erfcl({0})"),
    "NormalDensity": T(
        "np.exp(-{g0} ** 2 / 2) / np.sqrt(2 * np.pi)",
        "mp.npdf({0})",
        "expl(-sb_square({0}) / 2) / 2.50662827463100050242L",
    ),
    "Phi": T("sc.ndtr({0})", "mp_erfc(-{g0} / mp.sqrt(2)) / 2", "erfcl(-{g0} / sqrtl(2)) / 2"),
    "log Phi": T("sc.log_ndtr({0})", None, "sb_log_phi({0})"),
    "PhiInverse": T("sc.ndtri({0})", "mp_phi_inverse({0})", "sb_phi_inverse({0})"),
    "PhiInverse of log": T("sc.ndtri_exp({0})", None, "sb_phi_inverse_of_log({0})"),
    # SciPy's hypergeometric functions lose every digit for some ordinary arguments, so NumPy code calls mpmath.
    "Hyp1F1": T(None, "mp.hyp1f1({0}, {1}, {2})"),
    "Hyp2F1": T(None, "mp.hyp2f1({0}, {1}, {2}, {3})"),
    "TricomiU": T(None, "mp.hyperu({0}, {1}, {2})"),
    "ParabolicD": T(None, "mp.pcfd({0}, {1})"),
    "FaddeevaRe": T("sc.wofz({g0} + 1j * {g1}).real", "mp_faddeeva({0}, {1}).real"),
    "FaddeevaIm": T("sc.wofz({g0} + 1j * {g1}).imag", "mp_faddeeva({0}, {1}).imag"),
    "ScaledE1Re": T(None, "(mp.exp(mp.mpc({0}, {1})) * mp.e1(mp.mpc({0}, {1}))).real"),
    "ScaledE1Im": T(None, "(mp.exp(mp.mpc({0}, {1})) * mp.e1(mp.mpc({0}, {1}))).imag"),
    "BesselK": T("sc.kv({0}, {1})", "mp.besselk({0}, {1})"),
    "BesselI": T("sc.iv({0}, {1})", "mp.besseli({0}, {1})"),
    "scaled BesselK": T("sc.kve({0}, {1})", None),
    "scaled BesselI": T("sc.ive({0}, {1})", None),
    # Matrices. A vector is a matrix of one column.
    "matrix": T("sb_matrix({0})", "mp.matrix({0})"),
    "member": T("sb_member({0}, {1})", "mp_entry({0}, *{1})"),
    "matrix sum": T("sb_sized({0}, *{g1}.shape) + {g1}", "{g0} + {g1}"),
    "matrix product": T("{g0} @ {g1}", "{g0} * {g1}"),
    "matrix power": T("np.linalg.matrix_power({0}, int({1}))", "{g0} ** int({1})"),
    "transpose": T("{g0}.T", "{g0}.T"),
    "inverse": T("np.linalg.inv({0})", "mp.inverse({0})"),
    "solve": T("np.linalg.solve({0}, {1})", None),
    "solve from the right": T("np.linalg.solve({g0}.T, {g1}.T).T", None),
    "norm of inverse": T("sb_norm(1 / np.linalg.svdvals({0}))", None),
    "least singular value": T("np.linalg.svdvals({0}).min(initial=np.inf)", None),
    "det": T("np.linalg.det({0})", "mp.det({0})"),
    "log det": T("np.linalg.slogdet({0}).logabsdet", None),
    "sign of det": T("np.linalg.slogdet({0}).sign", None),
    "trace": T("np.trace({0})", "mp.fsum({g0}[i0, i0] for i0 in range({g0}.rows))"),
    "diagonal": T("np.diagflat({0})", "mp.diag(list({0}))"),
    "identity": T("np.eye(int({0}))", "mp.eye(int({0}))"),
    "zeros": T("np.zeros((int({0}), int({1})))", "mp.zeros(int({0}), int({1}))"),
    "filled": T("np.full((int({1}), int({2})), {0})", "{g0} * mp.ones(int({1}), int({2}))"),
    "unit": T("sb_placed(np.zeros((int({1}), 1)), {0}, 1)", "mp_placed(mp.zeros(int({1}), 1), {0}, 1)"),
    "selector": T(
        "np.eye(int({g1} * {g2}), int({2}), int((1 - {g0}) * {g2}))",
        "mp.eye(int({g1} * {g2}))[:, int(({g0} - 1) * {g2}) : int({g0} * {g2})]",
    ),
    "window": T(
        "np.eye(int({1}), int({2}), int({g0} - 1))", "mp.eye(int({2}))[int({g0} - 1) : int({g0} + {g1} - 1), :]"
    ),
    "placed": _helper("placed({0}, {1}, {2})"),
    "sized": _helper("sized({0}, {1}, {2})"),
    "cell": T("sb_entry({0}, {1}, {2})", "mp_cell({0}, {1}, {2})"),
    "row": T("sb_matrix(sb_member({0}, [{1}]))", "mp.matrix([mp_cell({0}, {1}, i0 + 1) for i0 in range({g0}.cols)])"),
    "rows": T("np.float64({g0}.shape[0])", "mp.mpf({g0}.rows)"),
    "columns": T("np.float64({g0}.shape[1])", "mp.mpf({g0}.cols)"),
    "symmetric": _helper("symmetric({0})"),
    "least eigenvalue": _helper("least_eigenvalue({0})"),
}
