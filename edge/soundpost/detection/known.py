"""What a model knows of its place, as the kernel takes it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Rows
from soundpost.background.profile import Quantile, spectrum
from soundpost.detection import records
from soundpost.detection.inputs import COUNTS, SECOND
from soundpost.detection.records import KERNELS, MOST_DIMENSIONS, SITE, SITE_COLUMNS
from soundpost.features import layout
from soundpost.features.rows import thin
from soundpost.model.site import Site
from soundpost.native.library import load
from soundpost.native.memory import fill_layer, record


@lru_cache(maxsize=4)  # A batch makes a scorer for each file, and a trial runs two models.
def site_record(site: Site | None) -> NDArray[np.void]:
    known = record(SITE)
    if site is not None:
        _fill_mixtures(known, site)
        _fill_seconds(known, site)
    return known


def _fill_mixtures(known: NDArray[np.void], site: Site) -> None:
    # A vector is an affine function of its row.
    vectors = site.normalisation.vectors(np.eye(SITE_COLUMNS + 1, layout.WIDTH, -1, np.int16))
    fill_layer(known["projection"], vectors[1:] - vectors[0], vectors[0])
    for name, mixture in ("foreground", site.classes.foreground), ("background", site.classes.background):
        heaviest = np.argsort(-mixture.weights)[: records.MOST_COMPONENTS]
        constant, *factors = (term[..., heaviest] for term in mixture.terms)
        padded = np.pad(np.array(factors), ((0, 0), (0, MOST_DIMENSIONS - mixture.dimensions), (0, 0)))
        fill_layer(known[name], np.vstack(list(padded)), constant)
        known[f"{name}_components"] = len(heaviest)
    usual = site.normalisation.vectors(thin(site.background_rows, records.MOST_BACKGROUND_S))
    known["usual_fit"] = np.median(site.classes.background.log_joint(usual).max(axis=1))


def _fill_seconds(known: NDArray[np.void], site: Site) -> None:
    profiles = site.profiles[: records.MOST_PROFILES]
    known["profiles"] = len(profiles)
    known["spectra"][: len(profiles)] = spectrum(profiles) * COUNTS
    for n, q in enumerate((Quantile.MIDDLE, Quantile.HIGHEST)):
        counts = profiles[:, q, :SITE_COLUMNS] / layout.STEP[:SITE_COLUMNS]
        known["known"][: len(profiles), n * SECOND : n * SECOND + SITE_COLUMNS] = counts

    rows = thin(site.background_rows, records.MOST_BACKGROUND_S)
    known["rows"][: len(rows), : layout.WIDTH] = rows
    known["background_s"] = _write_outlines(rows, known["outlines"], levelled=False)
    # A labelled second may be only the pause between two barks.
    taught = site.foreground_rows[site.foreground_rows[:, layout.LEVEL] > np.median(rows[:, layout.LEVEL]) + 2 * COUNTS]
    known["taught_s"] = _write_outlines(thin(taught, records.MOST_TAUGHT_S), known["taught_outlines"], levelled=True)


def _write_outlines(rows: Rows, outlines: NDArray[np.int16], *, levelled: bool) -> int:
    load(KERNELS)["write_outlines"](np.ascontiguousarray(rows), len(rows), levelled, outlines, outlines.shape[1])
    return len(rows)
