"""What to write for the families and functions of BUGS, Stan, R and PyMC that a story lacks.

The nearest spelling is often the wrong thing: dnorm takes a precision, and cloglog is no log.
"""

from genstory.library.families.registry import family_key

_INFLATED = "Write Mixture([p, 1 - p], [Point(0), {}]), where p is the share of extra zeros."
_FAMILIES = {
    "dnorm": "Write Normal(mu, precision=tau) for BUGS's dnorm, or Normal(mu, sigma) for R's.",
    "dlnorm": "Write LogNormal(mu, precision=tau) for BUGS's, or LogNormal(mu, sigma) for R's.",
    "dmnorm MultiNormalPrec": "Write MvNormal(mu, precision=Omega).",
    "dt": "Write StudentT(nu, mu, sigma): the degrees of freedom first, and a scale last.",
    "dbin": "Write Binomial(n, p), with the number of trials first.",
    "dnegbin": "Write NegativeBinomial(n=r, p=p).",
    "dweib": "Write Weibull(shape, scale). For BUGS's dweib(v, rate) the scale is rate^(-1/v).",
    "ddexp": "Write Laplace(mu, scale). BUGS's ddexp takes 1/scale.",
    "dlogis": "Write Logistic(mu, scale). BUGS's dlogis takes 1/scale.",
    "dwish": "Write Wishart(nu, V). BUGS's dwish(R, nu) is Wishart(nu, R^-1).",
    "BernoulliLogit": "Write Bernoulli(logits=…).",
    "BinomialLogit": "Write Binomial(n, logits=…).",
    "CategoricalLogit": "Write Categorical(logits=…).",
    "PoissonLog": "Write Poisson(exp(…)).",
    "NegBinomial2 GammaPoisson": "Write NegativeBinomial(mu, alpha), of variance mu + mu²/alpha.",
    "NegBinomial2Log": "Write NegativeBinomial(exp(…), alpha).",
    "BetaProportion": "Write Beta(mu=…, kappa=…).",
    "StdNormal": "Write Normal(0, 1).",
    "MultiNormalCholesky": "Write MvNormal(mu, L·Lᵀ).",
    "LKJCholeskyCov LKJCorrCholesky": "Write R ~ LKJ(eta), and use diag(s)·R·diag(s).",
    "InvChiSquare InverseChiSquared ScaledInvChiSquare": "Write InverseGamma(nu/2, nu*s^2/2).",
    "TruncNormal TruncNorm": "Write Normal(mu, sigma) truncated(lower, upper).",
    "Truncated": "Write the distribution, and then truncated(lower, upper).",
    "Censored": "Write the distribution, and then censored(lower, upper).",
    "ZIPoisson ZIP": _INFLATED.format("Poisson(rate)"),
    "ZIBinomial": _INFLATED.format("Binomial(n, q)"),
    "ZINB": _INFLATED.format("NegativeBinomial(mu, alpha)"),
    "GaussianRandomWalk RandomWalk": "Write x[t] ~ Normal(x[t-1], sigma).",
    "MvGaussianRandomWalk MvStudentTRandomWalk": "Write x[t] ~ MvNormal(x[t-1], S).",
    "AR GARCH11 EulerMaruyama": "Write each step with lags, as in x[t] ~ Normal(rho*x[t-1], s).",
    "ICAR": "Write CAR(mu, W, alpha, tau). PyMC's ICAR leaves sigma out of its constant.",
    "MatrixNormal KroneckerNormal": "Write MvNormal, with the whole covariance matrix.",
    "OrderedMultinomial": "Write OrderedLogistic(eta, c) weighted(count), one row for each class.",
    "StickBreakingWeights": "Write Dirichlet(alpha/K), which approaches it as K grows.",
    "Interpolated": "Pass genstory.define_family(…) in families=.",
    "ZeroSumNormal": "Write v[g] ~ Normal(0, sigma), and sum(v) = 0 on a line of its own.",
    "CustomDist DensityDist Simulator": "Pass genstory.define_family(…) in families=.",
    "iid": "Leave it out: the rows are independent already.",
}
_FUNCTIONS = {
    "cloglog": "Write log(-log(1 - p)).",
    "inv_cloglog icloglog invcloglog": "Write 1 - exp(-exp(…)).",
    "pnorm phi invprobit inv_probit": "Write Phi(…) for the standard normal's distribution.",
    "qnorm inv_Phi": "Write probit(…).",
    "te smooth spline Spline loess lo": "For a smooth curve add g ~ Spline(), and write g(x).",
    "gp GP": "Draw it on a line of its own, f ~ GP(0, alpha^2*RBF(rho)), and write f(x).",
    "pow power square": "Write a power with ^.",
    "inv inverse solve": "Write M^-1.",
    "t transpose": "Write Mᵀ or M.T; a dot product is w·x.",
    "inprod dot_product": "Write w·x, w @ x or dot(w, x).",
    "ifelse if_else switch": "Write where(condition, a, b).",
    "I step indicator equals": "A condition is 0 or 1 already: write (x > 0).",
    "relu": "Write max(…, 0).",
    "var variance": "Write sd(…)^2.",
    "c": "Write [a, b] for a vector, or c*(…) for a product.",
}
_BY_FAMILY = {family_key(n): advice for names, advice in _FAMILIES.items() for n in names.split()}
_BY_FUNCTION = {name: advice for names, advice in _FUNCTIONS.items() for name in names.split()}


def family_advice(name: str) -> str | None:
    return _BY_FAMILY.get(family_key(name))


def function_advice(name: str) -> str | None:
    return _BY_FUNCTION.get(name)
