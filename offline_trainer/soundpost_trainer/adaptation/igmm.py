"""The incremental Gaussian mixture (after Engel and Heinen, 2010), the baseline beside CMGMM."""

import numpy as np

from soundpost.arrays import Floats
from soundpost.gmm.mixture import Mixture, posterior


def learn(
    mixture: Mixture, x: Floats, *, memory: float, novelty: float, most_components: int, variance_floor: float
) -> Mixture:
    """Takes rows (n, d) one by one. Each moves the components by its posterior or, if novel, starts one.

    `mixture` counts as `memory` rows. A row is novel if its mean squared distance from every component, in standard
    deviations, is over `novelty`. At `most_components`, the new component replaces the lightest.
    """
    counts, means, variances = mixture.weights * memory, mixture.means.copy(), mixture.variances.copy()
    for row in x:
        offsets = row - means
        distances = (offsets**2 / variances).sum(axis=1)
        if distances.min() > novelty * len(row):
            kept = np.sort(np.argsort(-counts)[: most_components - 1])
            spread = counts @ variances / counts.sum()
            counts, means = np.r_[counts[kept], 1], np.vstack([means[kept], row])
            variances = np.vstack([variances[kept], spread])
            continue
        shares, _ = posterior(np.log(counts) - (distances + np.log(variances).sum(axis=1)) / 2)
        counts = counts + shares
        step = (shares / counts)[:, None]
        means = means + step * offsets
        variances = np.maximum((1 - step) * (variances + step * offsets**2), variance_floor)
    return Mixture(counts / counts.sum(), means, variances)
