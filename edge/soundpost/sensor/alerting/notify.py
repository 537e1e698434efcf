"""The one policy for who is woken, by events and drifts alike. docs/notifications.md has it as a table."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from msgspec import Struct, field

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Held
from soundpost.protocol.settings import EVERY_SOUND, StateSettings
from soundpost.results import Drift, DriftEnd, EventEnd, EventStart, InForce
from soundpost.sensor.alerting.budget import DAY_S, Budget, released_budget
from soundpost.sensor.alerting.calendar import Calendar
from soundpost.sensor.alerting.drifts import DriftHistory, Episode
from soundpost.sensor.alerting.repeats import NamedSounds, Names, Repeats, Span, names_of
from soundpost.sensor.alerting.snoozes import Snoozes
from soundpost.sensor.analysis import Batch
from soundpost.sensor.link.faults import Faults
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost.tagger.classes import most_telling
from soundpost.tagger.events import STEP_S, Tags, own_tags
from soundpost.tagger.rules import Trigger, matches, triggers, unknown_alarms, unknown_names

LOUD_DB: Final = 12.0
"""Until a place is learned, little says what is unusual there. An event this far over the background is, anywhere."""
_MEMORY: Final = "notify/memory"
_RELEASED_BUDGET: Final = "event/budget"


class Decision(NamedTuple):
    held: Held | None
    """None if it notifies."""
    matched: tuple[str, ...] = ()
    """The names in the rules that it matches."""

    @property
    def fields(self) -> dict[str, Any]:
        """Its part of an alert."""
        return {"notify": not self.held, **self._asdict()}


class _Memory(Struct):
    saved_at: float | None = None
    budget: Budget = field(default_factory=Budget)
    drifts: DriftHistory = field(default_factory=DriftHistory)
    snoozes: Snoozes = field(default_factory=Snoozes)


class NotifyPolicy:
    """Every alert is asked three questions, and the first with an answer decides.

    1. `_wanted`: does a rule want it?
    2. `_silenced`: has a person silenced it, by a rule or a snooze?
    3. `_ordinary_event` or `_ordinary_drift`: is it a repeat, or usual for this place?
    """

    def __init__(
        self, store: Store, settings: ActiveSettings, faults: Faults, taught: Callable[[], Sequence[str]]
    ) -> None:
        self._store, self._settings, self._faults, self._taught = store, settings, faults, taught
        self._named, self._repeats = NamedSounds(), Repeats()
        memory = store.load(_MEMORY, _Memory) or _Memory()
        self._calendar = Calendar(memory.saved_at)
        self._budget, self._drifts, self._snoozes = memory.budget, memory.drifts, memory.snoozes
        if (stored := store.get(_RELEASED_BUDGET)) is not None:
            try:
                self._budget = released_budget(stored, int(self._calendar.at(0)))
            except (SoundpostError, zlib.error) as error:
                store.damage.append(str(error))
            store.delete(_RELEASED_BUDGET)
            self.save(0)
        self._rules = settings.rules
        self._triggers: list[Trigger] = []
        self._checked: object = None
        self._learning = False
        self._wanted_at = -math.inf
        """The start of the latest event that notified by a rule."""

    @property
    def snoozed(self) -> tuple[str, ...]:
        return self._snoozes.in_force

    def prepare(self, batch: Batch) -> None:
        """Before a batch's alerts: takes up the rules in force, and reports any that cannot match."""
        self._calendar.update(batch.t)
        self._learning = batch.learning
        rules, states, classes = self._settings.rules, self._settings.states, batch.tagger_names
        if (facts := (rules, states, self._taught(), batch.tagger, classes)) == self._checked:
            return
        self._checked, self._rules, self._triggers = facts, rules, triggers(rules, batch.tagger)
        if batch.tagger.model and not classes:  # It is loading, or is reported as broken.
            return
        known = [*self._taught(), *(state.name for state in states.values() if state.name), *classes]
        if unknown := unknown_names(rules, known) + unknown_alarms(batch.tagger, classes):
            kind = ", ".join(name.name for name in unknown)
            self._faults.report("rules", f"a rule can never match: {'; '.join(map(str, unknown))}", kind=kind)
        else:
            self._faults.clear("rules", "every rule can match")

    def awaits_name(self, event: EventStart, tags: Tags) -> bool:
        """Whether the decision should wait: a sound's first second often does not show that it is a taught one."""
        rules, names = self._rules, names_of(None, tags)
        if event.label or any(matches(trigger.sounds, names) for trigger in self._triggers if not trigger.after_s):
            return False
        return matches([*rules.never_notify, *rules.notify_after_s, *self.snoozed], self._taught())

    def start(self, event: EventStart, heard_until: float, names: Names, own: Names) -> Decision:
        """Any of `names` can make it notify, but only its `own` can keep it quiet."""
        met = self._wanted(Span(event.start, heard_until), names, event.excess_db, new=True)
        repeat = self._repeats.is_repeat(event, self._rules)
        held: Held | None = None
        if any(met.values()):
            self._wanted_at = event.start
        elif matches([sound for trigger in met for sound in trigger.sounds], own):
            held = "repeat"
        else:
            held = self._silenced(own, _best(own) or "unnamed sound", event.start)
            held = held or self._ordinary_event(event, repeat=repeat)
        if not (held or repeat):
            self._repeats.add(event)
        return Decision(held, self.matched(names))

    def swell(self, event: EventStart, names: Names) -> bool:
        """Whether an event that woke nobody does so now that it is louder. A sound that a rule wants is left to it."""
        if any(matches(trigger.sounds, names) for trigger in self._triggers) or self._silenced(names):
            return False
        if notify := not self._ordinary_event(event, repeat=self._repeats.is_repeat(event, self._rules)):
            self._repeats.add(event)
        return notify

    def hear(self, heard: Span, names: Names, loudest: EventStart | None) -> tuple[Span, Decision] | None:
        """For audio that no start has announced. If it meets a rule, gives the part that did.

        `loudest` is of the events that it lies within.
        """
        met = self._wanted(heard, names, loudest.excess_db if loudest else 0, new=False)
        if not (span := next(filter(None, met.values()), None)):
            return None
        # A sound that a rule has only just told of, heard better, may meet another rule too.
        repeat = loudest and 0 <= span.start - self._wanted_at < STEP_S
        return span, Decision("repeat" if repeat else None, self.matched(names))

    def end(self, event: EventEnd) -> None:
        self._repeats.end(event)

    def drift(self, drift: Drift, tags: Tags) -> Decision:
        names, subject = names_of(drift.label, tags), drift.sound or drift.state
        is_fault, now = drift.standing == "fault", self._calendar.at(drift.t)
        episode = Episode(drift.sound, drift.label, _best(names), drift.change, told=False, fault=is_fault)
        held: Held | None = None
        wanted = self._wanted(Span(drift.onset, drift.t), names, 0, new=False)
        if not (wanted or (is_fault and not self._snoozes.of([drift.label, subject]))):
            own = names_of(drift.label, own_tags(tags, names))  # No tag that another has clearly outscored.
            held = self._silenced([*own, subject], episode.words, drift.t, drift.episode)
            held = held or self._ordinary_drift(drift, self._settings_of(subject, drift.label))
        if held == "rule" and self._silenced([drift.label, subject]) != "rule":
            episode.held_by_tag_since = now
        episode.told = not held
        self._drifts.add(drift, now, episode)
        self.save(drift.t)
        return Decision(held, self.matched(names))

    def lasting(self, state: InForce | None) -> str | None:
        """The label of the drift that is sounding, if a rule may yet be met by its going on."""
        episode = self._rules.notify_after_s and self._drifts.sounding(state)
        return episode.label if episode else None

    def summaries(self, t: float, state: InForce | None, synced: Callable[[], bool]) -> list[str]:
        """What was held back and is to be told now. It also begins and ends the snoozes."""
        now, wanted, snoozes, texts = self._calendar.at(t), self._settings.snoozes, self._snoozes, []
        if wanted or snoozes.running:
            before = [(one.snooze, one.ends) for one in snoozes.running.values()]
            texts = snoozes.update(wanted, now, synced=synced(), going_on=self._drifts.episodes)
            if before != [(one.snooze, one.ends) for one in snoozes.running.values()]:
                self.save(t)
        if (episode := self._drifts.sounding(state)) and (since := episode.held_by_tag_since) is not None:
            # YAMNet is as sure that a hiss is a cricket as that a cricket is, so only time tells them apart.
            limit_s = self._rules.remind_s if self._rules.drifts == "all" else DAY_S
            if now - since >= limit_s and not snoozes.of([episode.name, episode.sound, EVERY_SOUND]):
                episode.held_by_tag_since, episode.told = None, True
                self.save(t)
                texts.append(f"{episode.words} still goes on. A rule held it back by its tag, which may be wrong")
        return texts

    def drift_end(self, end: DriftEnd) -> tuple[bool, str]:
        """Whether it notifies, and its words. A stop, an overrun and a fault get an all-clear.

        So does any drift beside a machine, where a new sound is a fault until a person says otherwise.
        """
        episode, state = self._drifts.episodes.pop(end.episode, None), self._settings_of(end.state, None)
        self.save(end.t)
        name = state.name or (episode and episode.name)
        if end.kind == "stopped":
            text = f"{name} runs again" if name else "the usual sound that had stopped is back"
        elif end.kind == "overrun":
            text = f"{name} has stopped" if name else "the usual sound that went on for too long has stopped"
        else:
            text = f"{name or 'the new sound'} has gone" + (f" ({episode.change})" if episode else "")
        is_fault = state.standing == "fault" or bool(episode and episode.fault)
        matters = is_fault or end.kind in ("stopped", "overrun") or self._rules.drifts == "all"
        return bool(episode and episode.told and matters), text

    def matched(self, names: Names) -> tuple[str, ...]:
        met = (trigger for trigger in self._triggers if not trigger.after_s or self._named.has_lasted(trigger))
        found = [trigger.name for trigger in met if matches(trigger.sounds, names)]
        return tuple(dict.fromkeys(found + [name for name in self._rules.never_notify if matches([name], names)]))

    def save(self, t: float) -> None:
        self._store.save(_MEMORY, _Memory(self._calendar.at(t), self._budget, self._drifts, self._snoozes))

    def _wanted(self, heard: Span, names: Names, excess_db: float, *, new: bool) -> dict[Trigger, Span | None]:
        """As `NamedSounds.hear`. A wanted sound passes a snooze of the whole sensor, and not one that names it."""
        awake = [trigger for trigger in self._triggers if not self._snoozes.of([trigger.name])]
        names = [name for name in names if not self._snoozes.of([name])]
        return self._named.hear(awake, self._rules, heard, names, new=new, excess_db=excess_db)

    def _silenced(self, names: Names, words: str = "", t: float = 0, episode: str | None = None) -> Held | None:
        """A snooze keeps any `words` for its summary."""
        if matches([*self._rules.never_notify, *self._rules.notify_after_s], names):
            return "rule"
        if not (snooze := self._snoozes.of([*names, *self.matched(names), EVERY_SOUND])):
            return None
        if words:
            self._snoozes.hold(snooze, words, episode)
            self.save(t)
        return "snooze"

    def _ordinary_event(self, event: EventStart, *, repeat: bool) -> Held | None:
        if repeat:
            return "repeat"
        ranked = int(self._calendar.at(event.start)), float(event.unusualness), self._settings.notify_per_day
        if self._learning and event.excess_db < LOUD_DB:
            self._budget.remember(*ranked)
            return "learning"
        if not self._budget.spend(*ranked):
            return "usual"
        self.save(event.start)  # What it only remembers can wait for the hourly snapshot.
        return None

    def _ordinary_drift(self, drift: Drift, set_by_person: StateSettings) -> Held | None:
        now, refused = self._calendar.at(drift.t), set_by_person.standing == "unknown"
        if {"stopped": set_by_person.away_s, "overrun": set_by_person.longest_s}.get(drift.kind):
            return None
        if drift.learning and not refused:
            return "learning"
        if self._rules.drifts == "all":
            return None
        if self._drifts.is_repeat(drift, now, self._rules.remind_s):
            return "repeat"
        return "usual" if drift.sound and not refused and self._drifts.is_usual(drift, now) else None

    def _settings_of(self, state: str | None, name: str | None) -> StateSettings:
        states = self._settings.states
        return states.get(state or "") or states.get(name or "") or StateSettings()


def _best(names: Names) -> str | None:
    return names[0] or most_telling([tag for tag in names if tag])
