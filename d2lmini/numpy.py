"""The helpers for plain NumPy: `from d2lmini import numpy as d2l`."""

from d2lmini.arrays import to_numpy
from d2lmini.data import load_array, set_seed, synthetic_data
from d2lmini.plots import plot, plot_loss_surface, plt, set_figsize

__all__ = [
    "load_array",
    "plot",
    "plot_loss_surface",
    "plt",
    "set_figsize",
    "set_seed",
    "synthetic_data",
    "to_numpy",
]
