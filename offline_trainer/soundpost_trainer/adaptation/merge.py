"""What becomes of a model when a drift is merged into it. It learns how the new state sounds, and nothing more."""

from collections.abc import Collection
from typing import Final

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Rows
from soundpost.background.norm import Norm, in_db, typical
from soundpost.background.profile import profile_of
from soundpost.background.states import MOST_STATES, SAMPLE_S, TrainedState, name_for, recognise, underlying
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.blocks import blocks_of, with_empty_views
from soundpost.features.rows import is_silent, thin
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost.results import Evidence, Standing
from soundpost_trainer.adaptation.cmgmm import CMGMM, MOST_FOREGROUND_COMPONENTS
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.adaptation.gate import examine_merge
from soundpost_trainer.adaptation.overlay import overlay
from soundpost_trainer.adaptation.scenes import merge_scene
from soundpost_trainer.training.site import KEPT_BACKGROUND, event_log_odds

LEAST_MERGED_S: Final = 50
"""Anything briefer may have been a long event."""

States = tuple[TrainedState, ...]


def merge_evidence(
    model: Model,
    evidence: Evidence,
    *,
    scene: str | None = None,
    standing: Standing = "unknown",
    keep: Collection[str] = (),
) -> Candidate:
    """CMGMM on the evidence without its events, then the gate. `scene` is the one that the operator gave the site.

    A full model drops its oldest merged state, which the sensor keeps. Those in `keep` go last.
    """
    if (old := model.site) is None:
        raise SoundpostError("the model has no background to merge into: train it on recordings of the site")
    rows = evidence.rows[~is_silent(evidence.rows)]
    is_event = event_log_odds(rows) > 0  # Merging the events too would teach the model to ignore them.
    clean, events = rows[~is_event], rows[is_event]
    if len(rows) < LEAST_MERGED_S:
        raise SoundpostError(f"the evidence holds {len(rows)} s of sound, and needs {LEAST_MERGED_S}")
    states = _with_state(old.states, _state_of(old, evidence, clean, standing), keep)
    # Whole runs are held back, since neighbouring seconds are nearly alike.
    held = np.arange(len(clean)) // min(10, len(clean) // 4) % 4 == 3
    findings = examine_merge(model, _merged(old, states, clean[~held], events[:0]), clean[~held], clean[held], events)
    scenes = model.scenes
    if scene and scenes:
        scenes, more = merge_scene(scenes, scene, clean)
        findings += more
    lineage = model.lineage_with(Step("merge", f"{len(clean)} s of a new background"))
    return Candidate(replace(model, site=_merged(old, states, clean, events), scenes=scenes, lineage=lineage), findings)


def state_of(model: Model, rows: Rows) -> TrainedState | None:
    """The model's state that has the sound of some evidence which an earlier release stored."""
    if not (model.site and len(rows)):
        return None
    heard = Norm.fit(in_db(blocks_of(with_empty_views(rows))))
    found = recognise(heard.mean, [replace(state.norm, count=0) for state in model.site.states])
    return None if found is None else model.site.states[found]


def _state_of(site: Site, evidence: Evidence, clean: Rows, standing: Standing) -> TrainedState:
    blocks = in_db(evidence.blocks if len(evidence.blocks) else blocks_of(with_empty_views(evidence.rows)))
    normal = [state for state in site.states if state.standing == "normal"]
    parent = normal[underlying(typical(blocks), [state.norm for state in normal])]
    return TrainedState(
        evidence.states[0] if evidence.states else name_for(evidence.rows),
        Norm.fit(blocks, young=True),
        profile_of(layout.decode(clean)),
        thin(clean, SAMPLE_S),
        standing=standing,
        parent=parent.id,
    )


def _with_state(states: States, new: TrainedState, keep: Collection[str]) -> States:
    """The state that has its id is widened."""
    if old := next((state for state in states if state.id == new.id), None):
        standing = old.standing if new.standing == "unknown" else new.standing
        widened = replace(old, norm=old.norm.merged(new.norm) if new.norm.count else old.norm, standing=standing)
        return tuple(widened if state is old else state for state in states)
    if len(states) < MOST_STATES:
        return (*states, new)
    if not (merged := [state for state in states if state.standing == "unknown"]):
        raise SoundpostError(f"the model has {MOST_STATES} states, which is the most. Train or enrol afresh")
    oldest = min(merged, key=lambda state: state.id in keep)
    return (*(state for state in states if state is not oldest), new)


def _merged(site: Site, states: States, clean: Rows, events: Rows) -> Site:
    classes, vectors = site.classes, site.normalisation.vectors
    # Each background keeps a fair share, however many merges follow it.
    share = 1 / (1 + max(len(site.states), 3))
    cmgmm = CMGMM(new_share=share).resume(classes.background, site.background_vectors)
    background = cmgmm.partial_fit(vectors(clean)).mixture_
    foreground = classes.foreground
    events = np.vstack([events, overlay(site.foreground_rows, clean)])
    if len(events) >= 20:
        # P_fg has heard events only over the old background.
        cmgmm = CMGMM(new_share=share, new_components=3, most_components=MOST_FOREGROUND_COMPONENTS)
        foreground = cmgmm.resume(foreground, site.foreground_vectors).partial_fit(vectors(events)).mixture_
    added = thin(clean, int(KEPT_BACKGROUND * share))
    return replace(
        site,
        classes=replace(classes, foreground=foreground, background=background),
        states=states,
        background_rows=np.vstack([thin(site.background_rows, KEPT_BACKGROUND - len(added)), added]),
    )
