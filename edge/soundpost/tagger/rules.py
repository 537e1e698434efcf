"""Whether a rule names a sound. Taught labels and the tagger's count alike, and letter case does not."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from soundpost.protocol.settings import Rules
from soundpost.tagger.process import Scores
from soundpost.tagger.settings import TaggerConfig

MAY_BE_THERE: Final = 0.05
"""Far under the score that makes a tag: a clip lost by mistake costs less than one kept by mistake."""
_SPEECH: Final = {
    *("speech", "child speech", "conversation", "narration", "whispering", "shout", "yell", "chatter", "hubbub"),
    *("children shouting", "male speech", "female speech"),
}
"""AudioSet's classes in which words can be heard."""


class Trigger(NamedTuple):
    """It notifies under `name` once any of `sounds` has gone on for `after_s`."""

    name: str
    sounds: tuple[str, ...]
    after_s: int = 0


PIERCING: Final = "Piercing tone"
"""A tag that the sensor gives by itself."""
ALARMS: Final = (
    Trigger("alarm", ("smoke alarm", "fire alarm")),
    # YAMNet often hears no more than a beep in a smoke alarm. A microwave's or a phone's are over sooner.
    Trigger("alarm", ("alarm", "beep", "buzzer", PIERCING), after_s=20),
    Trigger("breaking glass", ("shatter", "breaking")),
)
"""What `tagger.notify_alarms` stands for, in AudioSet's classes."""


class UnknownName(NamedTuple):
    rule: str
    name: str
    nearest: tuple[str, ...]

    def __str__(self) -> str:
        hint = f" (nearest: {', '.join(map(repr, self.nearest))})" if self.nearest else ""
        return f"`{self.rule}` names {self.name!r}, which is no taught sound and no tagger's class{hint}"


def triggers(rules: Rules, tagger: TaggerConfig) -> list[Trigger]:
    return [
        *(Trigger(name, (name,)) for name in rules.always_notify),
        *(Trigger(name, (name,), after_s) for name, after_s in rules.notify_after_s.items()),
        *(ALARMS if tagger.notify_alarms else ()),
    ]


def named_sounds(rules: Rules, tagger: TaggerConfig) -> list[str]:
    """Every name that an event's `matched` can hold."""
    return list(dict.fromkeys([*(trigger.name for trigger in triggers(rules, tagger)), *rules.never_notify]))


def matches(rule: Iterable[str], labels: Iterable[str | None]) -> bool:
    """`baby cry` matches the class "Baby cry, infant cry"."""
    return not _spellings(labels).isdisjoint(map(_plain, rule))


def unknown(rule: Iterable[str], known: Iterable[str]) -> list[str]:
    """The rule's names that could never match."""
    spellings = _spellings(known)
    return [name for name in rule if _plain(name) not in spellings]


def unknown_names(rules: Rules, known: Sequence[str]) -> list[UnknownName]:
    """Of all the rules. `known` are the taught sounds and the tagger's classes."""
    keys = "always_notify", "notify_after_s", "never_notify", "no_clip"
    return [
        UnknownName(key, name, nearest(name, known)) for key in keys for name in unknown(getattr(rules, key), known)
    ]


def unknown_alarms(tagger: TaggerConfig, classes: Sequence[str]) -> list[UnknownName]:
    """What `notify_alarms` promises and this tagger cannot hear. With no tagger, it waits for one."""
    promised = ["smoke alarm", "shatter"] if tagger.notify_alarms and classes else []
    return [UnknownName("tagger.notify_alarms", name, ()) for name in unknown(promised, classes)]


def nearest(name: str, known: Iterable[str], most: int = 3) -> tuple[str, ...]:
    """Those spelled most like it, and then those that share a word with it."""
    spellings, plain = sorted(_spellings(known), key=lambda spelling: (len(spelling), spelling)), _plain(name)
    sharing = [spelling for spelling in spellings if not set(plain.split()).isdisjoint(spelling.split())]
    return tuple(dict.fromkeys([*difflib.get_close_matches(plain, spellings, most, cutoff=0.75), *sharing]))[:most]


def may_hold(rule: Sequence[str], scores: Scores) -> bool:
    """Whether audio with these scores may hold any of the rule's sounds. `speech` stands for all its kinds."""
    names = [*rule, *(_SPEECH if matches(rule, ["speech"]) else ())]
    return matches(names, (name for name, score in scores.items() if score >= MAY_BE_THERE))


def _spellings(labels: Iterable[str | None]) -> set[str]:
    return {_plain(part) for label in labels if label for part in (label, *label.split(","))}


@lru_cache(maxsize=4_096)
def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
