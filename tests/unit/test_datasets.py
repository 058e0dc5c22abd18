"""The bundled data sets are parsed correctly."""

import numpy as np
import pytest

from d2lmini import datasets


def test_taipei_has_414_complete_sales():
    sales = datasets.taipei()
    assert {column.shape for column in sales.values()} == {(414,)}
    assert np.isfinite(list(sales.values())).all()
    assert sales["price"].mean() == pytest.approx(37.98, abs=0.01)
    assert sales["distance"].mean() == pytest.approx(1083.9, abs=0.1)


def test_penguins_keep_their_missing_values():
    birds = datasets.penguins()
    assert {column.shape for column in birds.values()} == {(344,)}
    assert set(birds["species"]) == {"Adelie", "Chinstrap", "Gentoo"}
    assert (np.isnan(birds["body_mass_g"]).sum(), (birds["sex"] == "").sum()) == (2, 11)


@pytest.mark.parametrize(
    ("name", "n", "d"),
    [
        ("Norris", 36, 1),
        ("longley", 16, 6),
        ("Wampler1", 21, 5),
        ("Wampler5", 21, 5),
        ("Filip", 82, 10),
    ],
)
def test_nist_coefficients_solve_the_parsed_problem(name, n, d):
    X, y, certified = datasets.nist(name)
    assert (X.shape, y.shape, certified.shape) == ((n, d), (n, 1), (d + 1, 1))
    Q, R = np.linalg.qr(np.insert(X, 0, 1, axis=1))
    assert np.linalg.solve(R, Q.T @ y) == pytest.approx(certified, rel=1e-3)


def test_nist_lists_valid_names_for_an_unknown_one():
    with pytest.raises(ValueError, match="Choose from Filip, Longley"):
        datasets.nist("Pontius")


@pytest.mark.parametrize("name", ["Norris", "longley", "Wampler1", "Wampler5", "Filip"])
def test_nist_standard_errors_match_the_parsed_problem(name):
    X, y, _ = datasets.nist(name)
    Q, R = np.linalg.qr(np.insert(X, 0, 1, axis=1))
    noise = np.linalg.norm(y - Q @ (Q.T @ y)) / np.sqrt(len(y) - len(R))
    errors = noise * np.linalg.norm(np.linalg.inv(R), axis=1)
    # Wampler1 fits exactly, so its standard errors are zero.
    rounding = 1e-6 if name == "Wampler1" else 0
    assert datasets.nist_standard_errors(name) == pytest.approx(errors, rel=1e-3, abs=rounding)
