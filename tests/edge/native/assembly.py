"""Looks for each stage's vector instructions in the code that this machine's kernels compile to."""

import platform
import re

from soundpost.native.build import optimised
from soundpost.native.compiled import target_cpu

# For each stage: a pattern, and how often one pass of its inner loop holds it.
X86 = {
    "projection": (r"vpmaddwd\s.*%ymm", 10),
    "Gram update": (r"vpabsd\s.*%ymm", 2),
    "butterflies": (r"vpmulld\s.*%ymm", 24),
    "power": (r"vpmuldq\s.*%ymm", 8),
    "A-weighting": (r"vpsrad\s+\$7, %ymm", 3),
}
ARM = {
    "projection": (r"smlal2?\s+v\d+\.4s", 40),
    "Gram update": (r"\babs\s+v\d+\.4s", 4),
    "butterflies": (r"\b(?:mul|mla|mls)\s+v\d+\.4s", 48),
    "power": (r"(?:smull|smlal)2?\s+v\d+\.2d", 16),
    "A-weighting": (r"(?:sshr|ssra)\s+v\d+\.4s, v\d+\.4s, #7", 6),
}


def missing_instructions():
    """The stages that have no such loop."""
    wanted, cpu = (X86, "x86-64-v3") if platform.machine() == "x86_64" else (ARM, target_cpu())
    module, machine, _ = optimised("soundpost.features.kernels.second", cpu)
    blocks = re.split(r"\n\.?LBB", machine.emit_assembly(module))
    return [
        stage
        for stage, (pattern, count) in wanted.items()
        if not any(len(re.findall(pattern, block)) >= count for block in blocks)
    ]
