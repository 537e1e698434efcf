"""Trains a shipped network again, from the recordings of recordings.csv: python -m tools.rebuild NETWORK CORPUS.

Run it from the project's root, with the `networks` extra installed. It replaces the shipped files, and always
makes the reference again, which depends on both networks.
"""

import argparse
import csv
import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from soundpost.errors import SoundpostError
from soundpost.tagger.yamnet import tagger_path
from soundpost_trainer.training import heads

MANIFEST = Path(__file__).with_name("recordings.csv")
PACKAGE = Path(__file__).parents[1] / "edge/soundpost"
FIRST_ROUND = Path(__file__).parents[1] / "build/first-round.safetensors"


def problems(corpus: Path, manifest: Path = MANIFEST) -> list[str]:
    """How the folders that training reads differ from the manifest."""
    with manifest.open(encoding="utf-8", newline="") as file:
        listed = {row["file"]: row for row in csv.DictReader(file)}
    folders = {name.partition("/")[0] for name in listed}
    present = {path.relative_to(corpus).as_posix() for of in folders for path in corpus.glob(f"{of}/**/*.*")}
    found = [f"{name} is not in the manifest" for name in sorted(present - listed.keys())]
    for name, row in listed.items():
        if name not in present:
            found.append(f"{name} is missing. Its source: {row['source']}")
        elif hashlib.sha256((corpus / name).read_bytes()).hexdigest() != row["sha256"]:
            found.append(f"{name} has another checksum")
    return found


def _detector(corpus: Path) -> None:
    from tools.network.train import train

    first, final = train(corpus)
    save_file(dict(final), PACKAGE / "detection/network.safetensors")
    FIRST_ROUND.parent.mkdir(exist_ok=True)
    save_file(dict(first), FIRST_ROUND)


def _embedding(corpus: Path) -> None:
    from tools.embedding.fit import fit
    from tools.embedding.render import render

    save_file(fit(render(corpus)), PACKAGE / "sounds/embedding.safetensors")


def _reference(corpus: Path, yamnet: Path) -> None:
    from tools.embedding.reference import make

    reference, scores = make(corpus, yamnet)
    save_file(reference, PACKAGE / "sounds/reference.safetensors")
    np.savez_compressed(heads.REFERENCE, **scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=["detector", "embedding", "reference"])
    parser.add_argument("corpus", type=Path, help="holds each recording under its name in the manifest")
    parser.add_argument("--yamnet", type=Path, default=Path("yamnet"), help="its file, or else it is downloaded")
    parser.add_argument("--anyway", action="store_true", help="train on a corpus that differs from the manifest")
    args = parser.parse_args()
    if found := problems(args.corpus):
        print(*found, sep="\n", file=sys.stderr)
        if not args.anyway:
            sys.exit(f"{args.corpus} differs from {MANIFEST} in {len(found)} files. --anyway trains on it as it is")
    yamnet = tagger_path(args.yamnet)  # Now, so that a failed download loses no work.
    if args.network != "reference":
        (_detector if args.network == "detector" else _embedding)(args.corpus)
    # The reference depends on both networks. Only a new process loads the one that was just written.
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        fresh.submit(_reference, args.corpus, yamnet).result()


if __name__ == "__main__":
    try:
        main()
    except SoundpostError as error:
        sys.exit(f"error: {error}")
