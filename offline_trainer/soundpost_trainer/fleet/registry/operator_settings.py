"""What the operator has set for a sensor, as the registry stores it."""

from soundpost.protocol.settings import RemoteSettings


class OperatorSettings(RemoteSettings, frozen=True, kw_only=True):
    manual_review: bool = False
    accepted: tuple[str, ...] = ()
    """The episodes that a person has accepted."""
