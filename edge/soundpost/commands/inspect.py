"""`soundpost inspect`"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from soundpost.background.profile import Quantile
from soundpost.background.states import TrainedState
from soundpost.batch.wording import counted, hms, printable
from soundpost.commands import new_app
from soundpost.drift.durations import usual_limits
from soundpost.features import layout
from soundpost.features.dictionary import gabor_dictionary
from soundpost.model.file import FORMAT_VERSION, FeatureSettings, load
from soundpost.model.site import Site

app = new_app()


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(metavar="MODEL")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check a model file, and show what it holds."""
    facts = _facts(path)
    print(
        json.dumps(facts, allow_nan=False) if as_json else "\n".join(f"{k:<13}{printable(v)}" for k, v in _rows(facts))
    )


def _facts(path: Path) -> dict[str, Any]:
    model = load(path)
    data = path.read_bytes()
    return {
        "type": "model",
        "file": str(path),
        "bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "format": FORMAT_VERSION,
        "features": msgspec.to_builtins(FeatureSettings()) | {"atoms": len(gabor_dictionary())},
        "site": _site(model.site) if model.site else None,
        "scenes": sorted(model.scenes.mixtures) if model.scenes else [],
        "sounds": model.sounds.names if model.sounds else [],
        "ignored": model.sounds.ignored if model.sounds else [],
        "tagger": model.scenes.tags.name if model.scenes and model.scenes.tags else None,
        "heads": [head.tagger for head in model.sounds.heads] if model.sounds else [],
        "unreviewed": model.unreviewed,
        "lineage": msgspec.to_builtins(model.lineage),
    }


def _site(site: Site) -> dict[str, Any]:
    classes = site.classes
    return {
        "dimensions": classes.background.dimensions,
        "foreground": {"components": classes.foreground.size, "sample_s": len(site.foreground_rows)},
        "background": {"components": classes.background.size, "sample_s": len(site.background_rows)},
        "foreground_prior": round(float(classes.foreground_prior), 4),
        "background_levels_dbfs": [round(float(level), 1) for level in site.profiles[:, Quantile.MIDDLE, layout.LEVEL]],
        "fault_sample_s": sum(len(state.rows) for state in site.states if state.standing == "fault"),
        "states": list(map(_state, site.states)),
    }


def _state(state: TrainedState) -> dict[str, Any]:
    times = state.durations
    longest_s, away_s = usual_limits(times.stays_s, times.absences_s)
    return {
        "id": state.id,
        "name": state.name,
        "standing": state.standing,
        "fault": state.standing == "fault",
        "level_dbfs": round(float(state.profile[Quantile.MIDDLE, layout.LEVEL]), 1),
        "stays_s": [min(times.stays_s), max(times.stays_s)] if longest_s else None,
        "absences_s": [min(times.absences_s), max(times.absences_s)] if away_s else None,
    }


def _described(state: dict[str, Any]) -> str:
    words = [f"{state['id']} at {state['level_dbfs']:.0f} dBFS(A)"]
    words += [state["standing"]] * (state["standing"] != "normal") + [f'"{state["name"]}"'] * bool(state["name"])
    for key, verb in ("stays_s", "stays"), ("absences_s", "is away"):
        if state[key]:
            words.append(f"{verb} for {' to '.join(map(hms, state[key]))}")
    return ", ".join(words)


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    features = facts["features"]
    yield "file", f"{facts['file']} ({facts['bytes'] / 1e6:.2f} MB, format {facts['format']})"
    yield "SHA-256", facts["sha256"]
    described = f"{features['rate_hz']} Hz, {features['bands']} bands, {features['atoms']} Gabor atoms"
    yield "features", f"version {features['version']}: {described}"
    if site := facts["site"]:
        for title, kind in ("P_fg", site["foreground"]), ("P_bg", site["background"]):
            size = f"{counted(kind['components'], 'component')} in {site['dimensions']} dimensions"
            yield title, f"{size}, with a sample of {kind['sample_s']} s"
        yield "prior", f"{site['foreground_prior']:.1%} foreground"
        for number, state in enumerate(site["states"]):
            yield "" if number else "states", _described(state)
    for key in "scenes", "sounds", "ignored", "unreviewed":
        yield key, ", ".join(facts[key]) or "none"
    if facts["tagger"]:
        yield "tagger", f"{facts['tagger']}, for the scenes"
    for tagger in facts["heads"]:
        yield "tagger", f"{tagger}, for the sounds"
    for number, step in enumerate(facts["lineage"]):
        parent = f" (from {step['parent_sha256'][:12]})" if step["parent_sha256"] else ""
        yield "" if number else "lineage", ": ".join(filter(None, [step["action"], step["note"]])) + parent
