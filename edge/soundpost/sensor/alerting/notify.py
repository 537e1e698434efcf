"""The one policy for who is woken, by events and drifts alike. docs/notifications.md has it as a table."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Final, NamedTuple

from msgspec import Struct, field

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Held
from soundpost.protocol.settings import EVERY_SOUND, StateSettings
from soundpost.results import Drift, DriftEnd, EventEnd, EventStart, InForce
from soundpost.sensor.alerting.budget import Budget
from soundpost.sensor.alerting.calendar import Calendar
from soundpost.sensor.alerting.drifts import DriftHistory
from soundpost.sensor.alerting.repeats import NamedSounds, Names, Repeats, Span
from soundpost.sensor.alerting.snoozes import Snoozes
from soundpost.sensor.analysis import Batch
from soundpost.sensor.link.faults import Faults
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost.tagger.classes import most_telling
from soundpost.tagger.rules import Trigger, matches, triggers, unknown_alarms, unknown_names

LOUD_DB: Final = 12.0
"""Until a place is learned, little says what is unusual there. An event this far over the background is, anywhere."""
_BUDGET: Final = "event/budget"
_MEMORY: Final = "notify/memory"


class Decision(NamedTuple):
    held: Held | None
    """None if it notifies."""
    matched: tuple[str, ...] = ()
    """The names in the rules that it matches."""


class _Memory(Struct):
    saved_at: float | None = None
    drifts: DriftHistory = field(default_factory=DriftHistory)
    snoozes: Snoozes = field(default_factory=Snoozes)


class NotifyPolicy:
    """An alert is asked in turn: is it wanted, has a person silenced it, and is it remarkable at this place?"""

    def __init__(
        self, store: Store, settings: ActiveSettings, faults: Faults, taught: Callable[[], Sequence[str]]
    ) -> None:
        self._store, self._settings, self._faults, self._taught = store, settings, faults, taught
        self._named, self._repeats, self._budget = NamedSounds(), Repeats(), Budget(settings.notify_per_day)
        if (saved := store.get(_BUDGET)) is not None:
            try:
                self._budget.restore(zlib.decompress(saved))
            except (SoundpostError, zlib.error) as error:
                store.damage.append(str(error))
        memory = store.load(_MEMORY, _Memory) or _Memory()
        self._calendar, self._drifts, self._snoozes = Calendar(memory.saved_at), memory.drifts, memory.snoozes
        self._rules = settings.rules
        self._triggers: list[Trigger] = []
        self._checked: object = None
        self._learning = False

    @property
    def snoozed(self) -> tuple[str, ...]:
        return self._snoozes.in_force

    def prepare(self, batch: Batch) -> None:
        """Before a batch's alerts: takes up the rules in force, and reports any that cannot match."""
        self._calendar.update(batch.t)
        self._learning = batch.learning
        rules, states = self._settings.rules, self._settings.states
        if (facts := (rules, states, self._taught(), batch.tagger, batch.tagger_names)) == self._checked:
            return
        self._checked, self._rules, self._triggers = facts, rules, triggers(rules, batch.tagger)
        if batch.tagger.model and not batch.tagger_names:  # It is loading, or is reported as broken.
            return
        known, classes = [*self._taught(), *filter(None, (state.name for state in states.values()))], batch.tagger_names
        if unknown := unknown_names(rules, [*known, *classes]) + unknown_alarms(batch.tagger, classes):
            kind = ", ".join(name.name for name in unknown)
            self._faults.report("rules", f"a rule can never match: {'; '.join(map(str, unknown))}", kind=kind)
        else:
            self._faults.clear("rules", "every rule can match")

    def update_snoozes(self, t: float, synced: Callable[[], bool]) -> list[str]:
        """Begins and ends them. Gives a summary of each that has ended, if it held anything back."""
        wanted, snoozes = self._settings.snoozes, self._snoozes
        if not (wanted or snoozes.running):
            return []
        before = [(one.snooze, one.ends) for one in snoozes.running.values()]
        summaries = snoozes.update(wanted, self._calendar.at(t), synced=synced(), going_on=self._drifts.episodes)
        if before != [(one.snooze, one.ends) for one in snoozes.running.values()]:
            self.save(t)
        return summaries

    def awaits_name(self, event: EventStart, names: Names) -> bool:
        """Whether the decision should wait: a sound's first second often does not show that it is a taught one."""
        rules = self._rules
        if event.label or any(matches(trigger.sounds, names) for trigger in self._triggers if not trigger.after_s):
            return False
        return matches([*rules.never_notify, *rules.notify_after_s, *self.snoozed], self._taught())

    def start(self, event: EventStart, heard_until: float, names: Names, own: Names) -> Decision:
        """Any of `names` can make it notify, but only its `own` can keep it quiet."""
        met = self._hear(Span(event.start, heard_until), names, event.excess_db, new=True)
        repeat = self._repeats.is_repeat(event, self._rules)
        held: Held | None = None
        if not any(met.values()):
            repeat_of_wanted = matches([sound for trigger in met for sound in trigger.sounds], own)
            held = "repeat" if repeat_of_wanted else self._silenced(own, _name(own) or "unnamed sound", event.start)
            held = held or ("repeat" if repeat else self._spend(event))
        if not (held or repeat):
            self._repeats.add(event)
        return Decision(held, self.matched(names))

    def swell(self, event: EventStart, names: Iterable[str | None]) -> bool:
        """Whether an event that woke nobody does so now that it is louder. A sound that a rule names is left to it."""
        names, wanted = list(names), [sound for trigger in self._triggers for sound in trigger.sounds]
        if matches([*self._rules.never_notify, *wanted], names) or self._snoozes.of([*names, EVERY_SOUND]):
            return False
        if notify := not (self._repeats.is_repeat(event, self._rules) or self._spend(event)):
            self._repeats.add(event)
        return notify

    def hear(self, heard: Span, names: Names, excess_db: float) -> Span | None:
        """For audio that no start has announced. If a rule makes it notify, gives the part that met the rule."""
        return next(filter(None, self._hear(heard, names, excess_db, new=False).values()), None)

    def end(self, event: EventEnd) -> None:
        self._repeats.end(event)

    def drift(self, drift: Drift, tags: list[str]) -> Decision:
        names, subject = [drift.label, *tags], drift.sound or drift.state
        name, word = _name(names), self._word_on(subject, drift.label)
        met = self._hear(Span(drift.onset, drift.t), names, 0, new=False)
        words = f"drift ({name}, {drift.change})" if name else f"drift ({drift.change})"
        if met or (drift.standing == "fault" and not self._snoozes.of([drift.label, subject])):
            held = None
        else:
            held = self._silenced([*names, subject], words, drift.t, drift.episode) or self._unremarkable(drift, word)
        self._drifts.add(drift, self._calendar.at(drift.t), name, told=not held)
        self.save(drift.t)
        return Decision(held, self.matched(names))

    def lasting(self, state: InForce | None) -> str | None:
        """The label of the drift that is sounding, if a rule may yet be met by its going on."""
        return self._drifts.label_of(state.id) if state and self._rules.notify_after_s else None

    def drift_end(self, end: DriftEnd) -> tuple[bool, str]:
        """Whether it notifies, and its words. A stop, an overrun and a fault get an all-clear.

        So does any drift beside a machine, where a new sound is a fault until a person says otherwise.
        """
        episode, word = self._drifts.episodes.pop(end.episode, None), self._word_on(end.state, None)
        self.save(end.t)
        name = word.name or (episode and episode.name)
        if end.kind == "stopped":
            text = f"{name} runs again" if name else "the usual sound that had stopped is back"
        elif end.kind == "overrun":
            text = f"{name} has stopped" if name else "the usual sound that went on for too long has stopped"
        else:
            text = f"{name or 'the new sound'} has gone" + (f" ({episode.change})" if episode else "")
        is_fault = word.standing == "fault" or bool(episode and episode.fault)
        matters = is_fault or end.kind in ("stopped", "overrun") or self._rules.drifts == "all"
        return bool(episode and episode.told and matters), text

    def matched(self, names: Names) -> tuple[str, ...]:
        met = (trigger for trigger in self._triggers if not trigger.after_s or self._named.has_lasted(trigger))
        found = [trigger.name for trigger in met if matches(trigger.sounds, names)]
        return tuple(dict.fromkeys(found + [name for name in self._rules.never_notify if matches([name], names)]))

    def save(self, t: float) -> None:
        self._store.put(_BUDGET, zlib.compress(self._budget.snapshot(self._calendar.since_stop(t))))
        self._store.save(_MEMORY, _Memory(self._calendar.at(t), self._drifts, self._snoozes))

    def _hear(self, heard: Span, names: Names, excess_db: float, *, new: bool) -> dict[Trigger, Span | None]:
        """A wanted sound passes a snooze of the whole sensor, and not one that names it."""
        awake = [trigger for trigger in self._triggers if not self._snoozes.of([trigger.name])]
        names = [name for name in names if not self._snoozes.of([name])]
        return self._named.hear(awake, self._rules, heard, names, new=new, excess_db=excess_db)

    def _silenced(self, names: Names, words: str, t: float, episode: str | None = None) -> Held | None:
        """Whether a person has asked not to hear of it. A snooze keeps `words` for its summary."""
        if matches([*self._rules.never_notify, *self._rules.notify_after_s], names):
            return "rule"
        if key := self._snoozes.of([*names, *self.matched(names), EVERY_SOUND]):
            self._snoozes.hold(key, words, episode)
            self.save(t)
            return "snooze"
        return None

    def _unremarkable(self, drift: Drift, word: StateSettings) -> Held | None:
        now, watched = self._calendar.at(drift.t), word.standing == "unknown"
        if {"stopped": word.away_s, "overrun": word.longest_s}.get(drift.kind):  # A person's limit is a rule.
            return None
        if drift.learning and not watched:
            return "learning"
        if self._rules.drifts == "all":
            return None
        if self._drifts.is_repeat(drift, now, self._rules.remind_s):
            return "repeat"
        return "usual" if drift.sound and not watched and self._drifts.is_usual(drift, now) else None

    def _spend(self, event: EventStart) -> Held | None:
        self._budget.per_day = self._settings.notify_per_day
        t, unusualness = self._calendar.since_stop(event.start), round(float(event.unusualness), 3)
        if self._learning and event.excess_db < LOUD_DB:
            self._budget.remember(t, unusualness)
            return "learning"
        if not self._budget.update(t, unusualness):
            return "usual"
        self.save(event.start)  # The rest of what it knows can wait for the hourly snapshot.
        return None

    def _word_on(self, state: str | None, name: str | None) -> StateSettings:
        """What a person has set for a state."""
        states = self._settings.states
        return states.get(state or "") or states.get(name or "") or StateSettings()


def _name(names: Names) -> str | None:
    return names[0] or most_telling([tag for tag in names if tag])
