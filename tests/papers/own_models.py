"""Models as a user would write them, and some mistakes."""

import numpy as np


def laplace(samples):
    return np.exp(-np.abs(np.arange(256) - np.median(samples, axis=0)[:, None]) / 2)


def transposed(samples):
    return laplace(samples).T


def negative(samples):
    return laplace(samples) - 0.5


def undefined(samples):
    return laplace(samples) * np.nan


def failing(samples):
    return samples.no_such_thing
