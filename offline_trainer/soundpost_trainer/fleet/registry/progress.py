"""How much of one journal the trainer has. No I/O."""

from typing import Final, NamedTuple

from msgspec import Struct

from soundpost.protocol.journal import JournalPage, Position

_MOST_RUNS: Final = 64
"""The entries of any further run are fetched again, which stores nothing twice."""


class EntryRange(NamedTuple):
    first: int
    last: int
    boot: str


class JournalProgress(Struct):
    through: Position = Position()
    """Each entry up to here is stored, or is counted as lost."""
    ahead: list[EntryRange] = []
    """The later entries that are stored, in order. The broker brought them."""
    last: int = 0
    """The last entry that the sensor has told of."""

    @property
    def behind(self) -> int:
        last = max(self.last, self.ahead[-1].last if self.ahead else 0)
        return self._lacking(self.through.number, last, set())

    @property
    def until(self) -> int | None:
        """Where a fetch may stop. It takes in the first entry of a run, which shows if that is of the same journal."""
        return self.ahead[0].first if self.ahead else None

    def add(self, number: int, boot: str) -> None:
        """For an entry that the broker has brought."""
        if not self._lacking(max(number - 1, self.through.number), number, set()):
            return
        runs: list[EntryRange] = []
        for run in sorted([*self.ahead, EntryRange(number, number, boot)]):
            if runs and (runs[-1].last + 1, runs[-1].boot) == (run.first, run.boot):
                runs[-1] = runs[-1]._replace(last=run.last)
            else:
                runs.append(run)
        self.ahead = runs[:_MOST_RUNS]
        self._join()

    def add_page(self, page: JournalPage) -> int:
        """For the answer to a fetch from `through`. Gives the number of entries that it shows to be lost."""
        fetched = {entry.number for entry in page.entries}
        lost = self._lacking(max(page.after, self.through.number), page.through.number, fetched)
        if page.through == self.through:  # The sensor has nothing more, so an earlier boot never saved these.
            self.ahead = [run for run in self.ahead if run.boot == page.boot]
        self.through, self.last = page.through, page.last
        self._join()
        return lost

    def _join(self) -> None:
        """Only within one boot do consecutive numbers prove that nothing lies between."""
        while self.ahead:
            run, (number, boot) = self.ahead[0], (self.through.number, self.through.boot)
            if run.first <= number + 1 and (run.boot == boot or not number):
                self.through = Position(max(run.last, number), run.boot)
            elif run.first > number:
                return
            del self.ahead[0]

    def _lacking(self, after: int, through: int, fetched: set[int]) -> int:
        """How many of these entries are neither in a run nor fetched."""
        in_runs = sum(max(min(run.last, through) - max(run.first - 1, after), 0) for run in self.ahead)
        others = sum(
            after < number <= through and not any(run.first <= number <= run.last for run in self.ahead)
            for number in fetched
        )
        return max(through - after - in_runs - others, 0)
