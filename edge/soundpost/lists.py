"""A list as people type it, the same in the config, on a command line, in a table and in a form."""

import re

from soundpost.errors import SoundpostError

_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|“([^”]*)”|([^,]*))\s*(?:,|$)""")


def split_list(text: str) -> tuple[str, ...]:
    """`dog, baby`, `[dog, baby]` and `"Baby cry, infant cry", dog`: a name with a comma goes in quotes."""
    inner = text.strip()
    if inner.startswith("[") and inner.endswith("]"):
        inner = inner[1:-1]
    items = _ITEM.findall(inner)
    if any(bare.startswith(("[", '"', "“")) or bare.count("]") > bare.count("[") for *_, bare in items):
        raise SoundpostError(f"the list {text[:80]!r} has a bracket or a quote with no partner")
    return tuple(filter(None, ("".join(item).strip() for item in items)))
