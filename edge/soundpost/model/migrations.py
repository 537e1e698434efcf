"""From each version of the model file to the next, on its plain tree. A feature row that gains columns needs a step."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Quantile, distances_db, profile_of
from soundpost.background.signature import (
    BEAT,
    EXPLAINED,
    FLOOR,
    FLUX,
    POWER,
    RECURRING,
    TONALITY,
    TONE,
    Norm,
    with_tones,
)
from soundpost.background.states import SAMPLE_S, TrainedState, name_for, state_of, underlying
from soundpost.features import layout
from soundpost.features.rows import thin, widen

_FAULT_RUN_S = 25


def _to_states(tree: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had a profile for each background, and one sample for all faults. Its rows were narrower."""
    model = tree["model"]
    for sound in model["sounds"]["taught"] if model["sounds"] else ():
        sound["rows"] = widen(sound["rows"])
    for examples in model["scenes"]["examples"].values() if model["scenes"] else ():
        examples["rows"] = widen(examples["rows"])
    if site := model["site"]:
        for key in "profiles", "background_rows", "foreground_rows", "found_rows", "fault_rows":
            site[key] = widen(site[key])
        normal = _normal_states(site.pop("profiles"), site["background_rows"])
        site["states"] = normal + _fault_states(site.pop("fault_rows"), normal)
    return tree


def _normal_states(profiles: Floats, sample: Rows) -> list[TrainedState]:
    nearest = np.array([distances_db(profiles, profile_of(row[None])).argmin() for row in layout.decode(sample)])
    return [
        TrainedState(name_for(profile, n), _norm_of(profile), profile, thin(sample[nearest == n], SAMPLE_S))
        for n, profile in enumerate(profiles)
    ]


def _norm_of(profile: Floats) -> Norm:
    """The level reached every few seconds is about the median of the peaks, and one that recurs is about their top."""
    mean, jitter = np.zeros((2, TONE.start), np.float32)
    for part, columns, rank in [
        (FLOOR, layout.FLOOR, Quantile.LOWEST),
        (POWER, layout.POWER, Quantile.LOWEST),
        (BEAT, layout.PEAK, Quantile.MIDDLE),
        (RECURRING, layout.PEAK, Quantile.HIGHEST),
        (TONALITY, layout.TONALITY, Quantile.LOWEST),
        (FLUX, layout.FLUX, Quantile.LOWEST),
    ]:
        mean[part] = profile[rank, columns]
        jitter[part] = (profile[Quantile.MIDDLE] - profile[Quantile.LOWEST])[columns]
    window = with_tones(mean, jitter)
    return Norm.around(window, window.jitter**2 / 4)


def _fault_states(sample: Rows, normal: list[TrainedState]) -> list[TrainedState]:
    """The faults lie one after another in the sample."""
    groups: list[Rows] = []
    for run in np.array_split(sample, len(sample) // _FAULT_RUN_S or 1) if len(sample) else ():
        if groups and Norm.of(groups[-1]).surprise(Norm.of(run).mean)[0] < EXPLAINED:
            groups[-1] = np.vstack([groups[-1], run])
        else:
            groups.append(run)
    faults = [state_of(rows, rows) for rows in groups]
    parents = [
        normal[underlying(fault.norm, Norm.stack([state.norm for state in normal])).argmin()] for fault in faults
    ]
    return [
        replace(fault, norm=fault.norm.against(parent.norm), fault=True, parent=parent.id)
        for fault, parent in zip(faults, parents, strict=True)
    ]


STEPS = (_to_states,)
