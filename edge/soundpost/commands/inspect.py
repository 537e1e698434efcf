"""`soundpost inspect`"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from soundpost.background.profile import Q
from soundpost.batch.wording import counted, printable
from soundpost.commands import new_app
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
        "background_levels_dbfs": [round(float(level), 1) for level in site.profiles[:, Q.MIDDLE, layout.LEVEL]],
        "fault_sample_s": len(site.fault_rows),
    }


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
        levels = site["background_levels_dbfs"]
        yield "backgrounds", f"{len(levels)}, at {', '.join(f'{level:.0f}' for level in levels)} dBFS(A)"
        if site["fault_sample_s"]:
            yield "faults", f"a sample of {site['fault_sample_s']} s"
    for key in "scenes", "sounds", "ignored", "unreviewed":
        yield key, ", ".join(facts[key]) or "none"
    if facts["tagger"]:
        yield "tagger", facts["tagger"]
    for number, step in enumerate(facts["lineage"]):
        parent = f" (from {step['parent_sha256'][:12]})" if step["parent_sha256"] else ""
        yield "" if number else "lineage", ": ".join(filter(None, [step["action"], step["note"]])) + parent
