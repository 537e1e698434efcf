"""A model: all that the trainer has learned for one sensor."""

from msgspec import Struct

from soundpost.arrays import Floats
from soundpost.model.site import Site
from soundpost.scenes.mixtures import Scenes
from soundpost.sounds.examples import Sounds


class Step(Struct, frozen=True):
    """One change in a model's history."""

    action: str
    note: str = ""
    parent_sha256: str | None = None


LINEAGE_STEPS = 200


class Model(Struct, frozen=True, eq=False):
    site: Site | None = None
    scenes: Scenes | None = None
    sounds: Sounds | None = None
    lineage: tuple[Step, ...] = ()
    unreviewed: tuple[str, ...] = ()
    """The episodes that it has learned without a person's consent."""
    weights: dict[str, Floats] = {}
    """Networks' weights that replace the shipped ones. A name starts with its network's, as in `detector.out`."""

    def lineage_with(self, step: Step) -> tuple[Step, ...]:
        """Its origin and its latest steps, so that the file stays bounded."""
        steps = (*self.lineage, step)
        return steps[:1] + steps[1:][1 - LINEAGE_STEPS :]
