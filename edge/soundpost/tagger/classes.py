"""Which of a tagger's classes says most about a sound."""

from collections.abc import Sequence

_BROAD = frozenset(
    {"Animal", "Domestic animals, pets", "Livestock, farm animals, working animals", "Wild animals", "Fowl"}
    | {"Canidae, dogs, wolves", "Vehicle", "Motor vehicle (road)", "Tools", "Power tool", "Liquid"}
    | {"Musical instrument", "Sound effect", "Silence", "Inside, small room", "Inside, large room or hall"}
    | {"Inside, public space", "Outside, urban or manmade", "Outside, rural or natural"}
)
"""AudioSet's families and settings. A family scores at least as high as its members, so a dog is first an "Animal"."""


def most_telling(tags: Sequence[str]) -> str | None:
    """Of tags that come best first."""
    return min(tags, key=_BROAD.__contains__, default=None)
