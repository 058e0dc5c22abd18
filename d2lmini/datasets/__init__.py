"""The real data that the lessons use. `SOURCES.md`, beside this file, credits their makers."""

import csv
import re
from pathlib import Path

import numpy as np

from d2lmini.arrays import Array

DATA_DIRECTORY = Path(__file__).parent

TAIPEI_COLUMNS = {
    "date": "Transaction Date",
    "age": "House Age",
    "distance": "Distance to Nearest MRT Station",
    "stores": "Number of Stores",
    "latitude": "Latitude",
    "longitude": "Longitude",
    "price": "House Price Per Unit Area",
}


def taipei() -> dict[str, Array]:
    """Return 414 house sales in New Taipei, as float64 columns of shape (414,).

    `date` (year), `age` (years), `distance` (to the metro, in metres), `stores` (convenience
    stores nearby), `latitude`, `longitude`, and `price` (10,000 NT$ per ping, or 3.3 m²).
    """
    table = _read_columns("taipei_real_estate.csv")
    return {name: np.array(table[title], dtype=float) for name, title in TAIPEI_COLUMNS.items()}


def penguins() -> dict[str, Array]:
    """Return the measurements of 344 penguins, as columns of shape (344,).

    Text, "" where missing: `species`, `island`, `sex`. Float64, NaN where missing:
    `bill_length_mm`, `bill_depth_mm`, `flipper_length_mm`, `body_mass_g`, `year`.
    """
    columns = {}
    for name, values in _read_columns("penguins.csv").items():
        missing, dtype = ("", str) if name in ("species", "island", "sex") else ("nan", float)
        columns[name] = np.array([missing if v == "NA" else v for v in values], dtype=dtype)
    return columns


def nist(name: str) -> tuple[Array, Array, Array]:
    """Return NIST's problem `name`: Norris, Longley, Wampler1, Wampler5 or Filip.

    That is float64 `X` of shape (n, d), `y` of shape (n, 1), and the certified coefficients,
    of shape (d + 1, 1) with the bias first. `X` has no column of ones. Where the model is a
    polynomial, its columns are x, x², and so on.
    """
    table, certified = _read_nist_file(name)
    y, X = table[:, :1], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified))
    return X, y, certified[:, :1]


def nist_standard_errors(name: str) -> Array:
    """Return the certified standard errors for `nist(name)`: shape (d + 1,), bias first."""
    _, certified = _read_nist_file(name)
    return certified[:, 1]


def _read_nist_file(name: str) -> tuple[Array, Array]:
    """Return the data of problem `name`, and each coefficient's value and standard error."""
    files = {path.stem.lower(): path for path in sorted(DATA_DIRECTORY.glob("nist/*.dat"))}
    if name.lower() not in files:
        choices = ", ".join(path.stem for path in files.values())
        raise ValueError(f"There is no NIST problem {name!r} here. Choose from {choices}.")
    lines = files[name.lower()].read_text(encoding="ascii").splitlines()
    header, table = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    certified = re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", header, re.MULTILINE)
    return table, np.array(certified, dtype=float)


def _read_columns(filename: str) -> dict[str, list[str]]:
    with open(DATA_DIRECTORY / filename, encoding="utf-8", newline="") as file:
        return {title: values for title, *values in zip(*csv.reader(file), strict=True)}
