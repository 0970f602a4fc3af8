"""Densities as textbooks write them. A family's own is arranged to keep its digits instead.

Each takes the value, and the family's arguments by keyword. Those with vectors also take an
`Event`.
"""

from collections.abc import Callable
from math import pi
from typing import NamedTuple

import sympy as sp
from sympy import exp, gamma, sqrt

from genstory.algebra.expression import constant
from genstory.library.families import continuous, discrete, multivariate
from genstory.library.families.family import Family
from genstory.teaching.formulas.calculus import tidy
from genstory.teaching.formulas.nodes import (
    Choose,
    Factorial,
    Formula,
    Sigmoid,
    Trace,
    determinant,
    inverse,
    letter,
    quadratic,
)

HALF = sp.Rational(1, 2)
TWO_PI = letter("2*pi", constant(2 * pi), positive=True)  # SymPy would part the 2 from the π


class Event(NamedTuple):
    """The sum and the product of a formula over a vector's elements."""

    total: Callable[[Formula], Formula]
    product: Callable[[Formula], Formula]


def _normal(x: Formula, mu: Formula, sigma: Formula) -> Formula:
    return exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sqrt(TWO_PI) * sigma)


def _student(x: Formula, nu: Formula, mu: Formula, sigma: Formula) -> Formula:
    front = gamma((nu + 1) / 2) / (gamma(nu / 2) * sqrt(nu * sp.pi) * sigma)
    return front * (1 + (x - mu) ** 2 / (nu * sigma**2)) ** (-(nu + 1) / 2)


def _gamma(x: Formula, alpha: Formula, beta: Formula) -> Formula:
    return beta**alpha * x ** (alpha - 1) * exp(-beta * x) / gamma(alpha)


def _negative_binomial(x: Formula, mu: Formula, alpha: Formula) -> Formula:
    success = tidy(alpha / (alpha + mu))
    ways = gamma(x + alpha) / (gamma(alpha) * Factorial(x))
    return ways * success**alpha * tidy(1 - success) ** x


def _beta_function(a: Formula, b: Formula) -> Formula:
    if 1 in (a, b):
        return 1 / (a * b)
    return gamma(a) * gamma(b) / gamma(a + b)


def normal_vector(x: Formula, mu: Formula, cov: Formula, size: Formula) -> Formula:
    front = TWO_PI ** (-size / 2) * determinant(cov, size) ** -HALF
    return front * exp(-quadratic(x - mu, inverse(cov)) / 2)


DENSITIES: dict[Family, Callable[..., Formula]] = {
    discrete.BERNOULLI: lambda x, p: p**x * (1 - p) ** (1 - x),
    discrete.BINOMIAL: lambda x, n, p: Choose(n, x) * p**x * (1 - p) ** (n - x),
    discrete.BETA_BINOMIAL: lambda x, n, alpha, beta: (
        Choose(n, x) * _beta_function(x + alpha, n - x + beta) / _beta_function(alpha, beta)
    ),
    discrete.GEOMETRIC: lambda x, p: p * (1 - p) ** (x - 1),
    discrete.POISSON: lambda x, mu: mu**x * exp(-mu) / Factorial(x),
    discrete.NEGATIVE_BINOMIAL: _negative_binomial,
    continuous.NORMAL: _normal,
    continuous.HALF_NORMAL: lambda x, sigma: 2 * _normal(x, 0, sigma),
    continuous.LOG_NORMAL: lambda x, mu, sigma: _normal(sp.log(x), mu, sigma) / x,
    continuous.STUDENT_T: _student,
    continuous.HALF_STUDENT_T: lambda x, nu, sigma: 2 * _student(x, nu, 0, sigma),
    continuous.CAUCHY: lambda x, alpha, beta: 1 / (sp.pi * beta * (1 + (x - alpha) ** 2 / beta**2)),
    continuous.HALF_CAUCHY: lambda x, beta: 2 / (sp.pi * beta * (1 + x**2 / beta**2)),
    continuous.LAPLACE: lambda x, mu, b: exp(-sp.Abs(x - mu) / b) / (2 * b),
    continuous.LOGISTIC: lambda x, mu, s: Sigmoid((x - mu) / s) * (1 - Sigmoid((x - mu) / s)) / s,
    continuous.UNIFORM: lambda x, lower, upper: 1 / (upper - lower),
    continuous.BETA: lambda x, alpha, beta: (
        x ** (alpha - 1) * (1 - x) ** (beta - 1) / _beta_function(alpha, beta)
    ),
    continuous.GAMMA: _gamma,
    continuous.CHI_SQUARED: lambda x, nu: _gamma(x, nu / 2, HALF),
    continuous.INVERSE_GAMMA: lambda x, alpha, beta: (
        beta**alpha * x ** (-alpha - 1) * exp(-beta / x) / gamma(alpha)
    ),
    continuous.EXPONENTIAL: lambda x, lam: lam * exp(-lam * x),
    continuous.WEIBULL: lambda x, alpha, beta: (
        alpha * x ** (alpha - 1) * beta**-alpha * exp(-(x**alpha) * beta**-alpha)
    ),
    continuous.PARETO: lambda x, alpha, m: alpha * m**alpha * x ** (-alpha - 1),
    multivariate.DIRICHLET: lambda x, a, event: (
        gamma(event.total(a)) / event.product(gamma(a)) * event.product(x ** (a - 1))
    ),
    multivariate.MULTINOMIAL: lambda x, n, p, event: (
        Factorial(n) / event.product(Factorial(x)) * event.product(p**x)
    ),
}
# These take whole vectors and matrices. A Wishart's lacks its normalising constant.
MATRIX_DENSITIES: dict[Family, Callable[..., Formula]] = {
    multivariate.MV_NORMAL: normal_vector,
    multivariate.WISHART: lambda x, nu, V, size: (
        determinant(x, size) ** ((nu - size - 1) / 2) * exp(-Trace(inverse(V) * x) / 2)
    ),
    multivariate.INVERSE_WISHART: lambda x, nu, Psi, size: (
        determinant(x, size) ** (-(nu + size + 1) / 2) * exp(-Trace(Psi * inverse(x)) / 2)
    ),
}
