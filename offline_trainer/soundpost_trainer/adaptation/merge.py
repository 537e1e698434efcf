"""Merges a drift's evidence into a model."""

from typing import Final, NamedTuple

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Floats, Rows
from soundpost.drift.signature import apart, signature_of
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.rows import is_silent, thin
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost_trainer.adaptation.cmgmm import combine
from soundpost_trainer.adaptation.gate import Finding, examine
from soundpost_trainer.adaptation.overlay import overlay
from soundpost_trainer.adaptation.scenes import merge_scene
from soundpost_trainer.training.backgrounds import MOST_PROFILES, find_profiles, standing_out
from soundpost_trainer.training.site import KEPT_BACKGROUND

LEAST_CLEAN_S: Final = 40
MOST_FOREGROUND_COMPONENTS: Final = 16
KEPT_FAULT: Final = 400


class Merge(NamedTuple):
    model: Model
    """The candidate, whether or not it passed."""
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)


def merge_evidence(model: Model, rows: Rows, *, scene: str | None = None) -> Merge:
    """CMGMM on the evidence without its events, then the gate. `scene` is the one that the operator gave the site."""
    old = _site_of(model)
    clean, events = _split(rows)
    # Whole runs are held back, since neighbouring seconds are nearly alike.
    held = np.arange(len(clean)) // 10 % 4 == 3
    findings = examine(old, _merged(old, clean[~held], events[:0]), clean[~held], clean[held], events)
    scenes = model.scenes
    if scene and scenes:
        scenes, more = merge_scene(scenes, scene, clean)
        findings += more
    lineage = model.lineage_with(Step("merge", f"{len(clean)} s of a new background"))
    return Merge(replace(model, site=_merged(old, clean, events), scenes=scenes, lineage=lineage), findings)


def keep_alerting(model: Model, rows: Rows) -> Model:
    """A person called this drift a fault: it stays foreground, and no merge of it passes the gate."""
    site, (clean, _) = _site_of(model), _split(rows)
    faults = thin(np.vstack([site.fault_rows, thin(clean, KEPT_FAULT // 4)]), KEPT_FAULT)
    step = Step("fault", f"{len(clean)} s of a sound that must keep alerting")
    return replace(model, site=replace(site, fault_rows=faults), lineage=model.lineage_with(step))


def _site_of(model: Model) -> Site:
    if model.site is None:
        raise SoundpostError("the model has no background to merge into: train it on recordings of the site")
    return model.site


def _split(rows: Rows) -> tuple[Rows, Rows]:
    """Its background and its events. Merging the events too would teach the model to ignore them."""
    if rows.ndim != 2 or rows.shape[1] != layout.WIDTH:
        raise SoundpostError("the evidence is not made of feature rows")
    rows = rows[~is_silent(rows)]
    events = standing_out(rows, block_s=max(len(rows), 1))
    if (~events).sum() < LEAST_CLEAN_S:
        raise SoundpostError(f"the evidence holds {(~events).sum()} s of background, and a merge needs {LEAST_CLEAN_S}")
    return rows[~events], rows[events]


def _merged(site: Site, clean: Rows, events: Rows) -> Site:
    classes, vectors = site.classes, site.normalisation.vectors
    # Each background keeps a fair share, however many merges follow it.
    share = 1 / (1 + max(len(site.profiles), 3))
    background = combine(classes.background, site.background_vectors, vectors(clean), new_share=share)
    foreground = classes.foreground
    events = np.vstack([events, overlay(site.foreground_rows, clean)])
    if len(events) >= 20:
        # P_fg has heard events only over the old background.
        foreground = combine(
            foreground,
            site.foreground_vectors,
            vectors(events),
            new_share=share,
            new_components=3,
            most_components=MOST_FOREGROUND_COMPONENTS,
        )
    added = thin(clean, int(KEPT_BACKGROUND * share))
    return replace(
        site,
        classes=replace(classes, foreground=foreground, background=background),
        profiles=_bounded(np.concatenate([site.profiles, find_profiles(clean)]), len(site.profiles)),
        background_rows=np.vstack([thin(site.background_rows, KEPT_BACKGROUND - len(added)), added]),
    )


def _bounded(profiles: Floats, old: int) -> Floats:
    """Drops the later of the two most alike until few enough are left, so the first background is never lost.

    Those from `old` on are the new background's, and stay.
    """
    while len(profiles) > MOST_PROFILES and old > 1:
        signatures = signature_of(profiles)
        sizes = apart(signatures[:old, None], signatures)
        sizes[np.triu_indices(old, m=old)] = np.inf
        profiles = np.delete(profiles, 1 + sizes[1:].min(axis=1).argmin(), axis=0)
        old -= 1
    return profiles
