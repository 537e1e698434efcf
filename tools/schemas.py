"""A JSON Schema for each topic. `python tools/schemas.py docs/schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from soundpost.protocol.bands import BandLevels
from soundpost.protocol.messages import TYPES


def schema(topic: str, kind: Any) -> dict[str, Any]:
    generated = msgspec.json.schema(kind)
    for definition in generated["$defs"].values():
        if "properties" not in definition:
            continue
        # A default spares the writer's code: on the wire the key is there. One that can be UNSET has no default here.
        keys, required = definition["properties"], definition.get("required", ())
        definition["required"] = [key for key in keys if key in required or "default" in keys[key]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"Soundpost {topic}", **generated}


def schema_files() -> dict[str, str]:
    kinds = (*TYPES.items(), ("bands", BandLevels))  # These travel in the pages of the journal.
    texts = {
        f"{topic.replace('/', '-')}.json": json.dumps(schema(topic, kind), indent=2) + "\n" for topic, kind in kinds
    }
    # Only Python's `$` needs this lookahead, and some validators cannot read one.
    return {name: text.replace(r"$(?!\\n)", "$") for name, text in texts.items()}


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text)
