"""A sequence of row numbers, written as runs. An unedited thread of any length is one run."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate


@dataclass(frozen=True)
class Ranges:
    runs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def joining(cls, runs: Iterable[Iterable[int]]) -> "Ranges":
        joined: list[tuple[int, int]] = []
        for start, stop in runs:
            if start < stop:
                if joined and joined[-1][1] == start:
                    start, _ = joined.pop()
                joined.append((start, stop))
        return cls(tuple(joined))

    @classmethod
    def of(cls, numbers: Iterable[int]) -> "Ranges":
        return cls.joining((number, number + 1) for number in numbers)

    @classmethod
    def covering(cls, runs: Iterable[tuple[int, int]]) -> "Ranges":
        """Each number of these runs once, in ascending order."""
        parts, end = [], 0
        for start, stop in sorted(runs):
            parts.append((max(start, end), stop))
            end = max(stop, end)
        return cls.joining(parts)

    def without(self, ascending: "Ranges") -> "Ranges":
        kept, gaps = [], ascending.runs
        for start, stop in self.runs:
            at = bisect_right(gaps, start, key=lambda gap: gap[1])
            while at < len(gaps) and gaps[at][0] < stop:
                kept.append((start, gaps[at][0]))
                start, at = gaps[at][1], at + 1
            kept.append((start, stop))
        return Ranges.joining(kept)

    @cached_property
    def _starts(self) -> list[int]:
        """The position at which each run begins, and then the length."""
        return [0, *accumulate(stop - start for start, stop in self.runs)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[int]:
        for start, stop in self.runs:
            yield from range(start, stop)

    def __add__(self, other: "Ranges") -> "Ranges":
        seam = Ranges.joining(self.runs[-1:] + other.runs[:1])
        return Ranges(self.runs[:-1] + seam.runs + other.runs[1:])

    def __getitem__(self, part: slice) -> "Ranges":
        first, last, _ = part.indices(len(self))
        if first >= last:
            return Ranges()
        (first_run, first_row), (last_run, last_row) = self._locate(first), self._locate(last - 1)
        kept = list(self.runs[first_run : last_run + 1])
        kept[0] = (first_row, kept[0][1])
        kept[-1] = (kept[-1][0], last_row + 1)
        return Ranges(tuple(kept))

    def common_start(self, other: "Ranges") -> int:
        """For how many positions the two have the same rows."""
        count = 0
        for (start, stop), (other_start, other_stop) in zip(self.runs, other.runs, strict=False):
            count += min(stop, other_stop) - start if start == other_start else 0
            if (start, stop) != (other_start, other_stop):
                break
        return count

    def number(self, position: int) -> int | None:
        """The row that stands at a position, if one does."""
        return self._locate(position)[1] if 0 <= position < len(self) else None

    def _locate(self, position: int) -> tuple[int, int]:
        """The index of the run that holds a position, and the row there."""
        run = bisect_right(self._starts, position) - 1
        return run, self.runs[run][0] + position - self._starts[run]

    def position(self, number: int) -> int | None:
        """Where in the sequence a row stands, if it does."""
        before = 0
        for start, stop in self.runs:
            if start <= number < stop:
                return before + number - start
            before += stop - start
        return None
