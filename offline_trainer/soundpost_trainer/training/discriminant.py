"""Linear discriminants with shrinkage. Each class counts the same, however much of it there is."""

import numpy as np

from soundpost.arrays import Floats
from soundpost.scenes.vectors import Linear

_LEAST_VARIANCE = 1e-4


def projection(
    classes: list[Floats], weights: list[Floats], *, unseen: Floats, dimensions: int, shrinkage: float
) -> Linear:
    """The directions that part the classes, then those in which they vary most, each of unit variance within them.

    The further directions leave adaptation room for sounds that training never heard. `unseen` is a covariance
    that each class has beyond what its rows show.
    """
    means, within = _moments(classes, weights)
    within += unseen + _LEAST_VARIANCE * np.eye(len(within))
    shrunk = (1 - shrinkage) * within + shrinkage * np.diag(np.diag(within))
    whitening = np.linalg.inv(np.linalg.cholesky(shrunk)).T
    centre = means.mean(axis=0)
    axes = whitening @ np.linalg.svd((means - centre) @ whitening)[2].T
    parting, rest = np.split(axes, [min(len(classes) - 1, dimensions)], axis=1)
    rest = rest @ np.linalg.eigh(rest.T @ within @ rest)[1][:, ::-1]
    matrix = np.hstack([parting, rest])[:, :dimensions]
    matrix /= np.sqrt(np.diag(matrix.T @ within @ matrix))
    return Linear(matrix, -centre @ matrix)


def classifier(classes: list[Floats], *, shrinkage: float) -> Linear:
    """A logit for each class, from features that share one unit."""
    means, within = _moments(classes, [np.ones(len(x)) for x in classes])
    sphere = (np.trace(within) / len(within) + _LEAST_VARIANCE) * np.eye(len(within))
    matrix = np.linalg.solve((1 - shrinkage) * within + shrinkage * sphere, means.T)
    return Linear(matrix, -(means.T * matrix).sum(axis=0) / 2)


def _moments(classes: list[Floats], weights: list[Floats]) -> tuple[Floats, Floats]:
    """Each class's mean, and the mean of their covariances."""
    pairs = list(zip(classes, weights, strict=True))
    means = np.array([np.average(x, axis=0, weights=w) for x, w in pairs])
    return means, np.mean([np.cov(x, rowvar=False, ddof=0, aweights=w) for x, w in pairs], axis=0)
