"""What the gate says of a changed model."""

from typing import NamedTuple

from msgspec import Struct

from soundpost.model.model import Model


class Finding(Struct, frozen=True):
    """The result of one check."""

    check: str
    passed: bool
    detail: str


class Candidate(NamedTuple):
    model: Model
    """The changed model, whether or not it passed."""
    findings: tuple[Finding, ...] = ()

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)
