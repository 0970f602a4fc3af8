import numpy as np
import pytest

from genstory.library.curves.bases import TooFewValues, bs, ns, poly

X = np.array([0.3, 1.1, 1.1, 2.5, 4, 4.2, 5.9, 7, 8.8, 10])
# R's predict(bs(x, 5), c(-1, 3, 12)), and likewise ns(x, 3) and poly(x, 3).
FROM_R = {
    bs: [
        [-3.5510062, 0.5428127, -0.0183843, 0, 0],
        [0.2287384, 0.608784, 0.161824, 0.0006536, 0],
        [0, -0.0268209, 0.5152074, -2.7817369, 3.2933504],
    ],
    ns: [
        [0.1369296, -0.3874105, 0.250481],
        [-0.0355177, 0.5589864, -0.360991],
        [-0.7000771, 0.5172912, 1.1827859],
    ],
    poly: [
        [-0.5434605, 0.939529, -1.8926614],
        [-0.1474966, -0.2354184, 0.4000227],
        [0.7434223, 1.4043929, 3.1417983],
    ],
}


@pytest.mark.parametrize("make", FROM_R)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1e4)])
def test_the_bases_are_rs_in_any_units(make, shift, scale):
    expected = np.array(FROM_R[make])
    basis = make(shift + scale * X, expected.shape[1])
    assert basis.values(shift + scale * np.array([-1, 3, 12])) == pytest.approx(expected, abs=1e-7)


def test_knots_that_coincide_are_refused():
    with pytest.raises(TooFewValues, match="coincide"):
        bs(np.append(np.zeros(30), X), 5)
