"""What earlier runs found, whether that settles a question for this run, and what this run goes by."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from tc_onnx.errors import RunError
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.keys import KERNEL, RACE, Key
from tc_onnx.tune.record_files import warn_of
from tc_onnx.tune.records import Choice, Entry, Record

_NEIGHBOURS = 2
_MOST_LISTED = 20


class Archive:
    """A record that the user named is final, and so is any where `may_tune` is false.

    One from the cache settles a run whose budget is no larger than its own, and is where any other starts.
    """

    def __init__(self, cache: Cache, budget: float, named: Sequence[Entry] = (), *, may_tune: bool = True) -> None:
        self.cache, self.budget, self.may_tune = cache, budget, may_tune
        self.used: dict[str, Entry] = {}  # by digest; with these alone, the run can be repeated
        self.has_news = False
        self._named: dict[str, list[Entry]] = {}
        for entry in named:
            self._named.setdefault(entry.key.digest, []).append(entry)
        self._cached: dict[str, Entry | None] = {}  # as this run last saw or wrote each
        self._rejected: list[Entry] = []
        self._missing: dict[Key, str] = {}

    def settled(self, key: Key) -> Record | None:
        """The record that leaves nothing to search for."""
        return self._settled(key.digest)

    def prior(self, key: Key) -> Record | None:
        """That of an interrupted run, or of one with a smaller budget."""
        entry = self._from_cache(key.digest)
        return entry if isinstance(entry, Record) and entry not in self._rejected else None

    def neighbours(self, key: Key) -> list[Record]:
        """The nearest kernels that were searched: at other sizes, on other hardware or with other tools."""
        relatives = (record for record in self._families.get(key.family, {}).values() if record.key != key)
        return sorted(relatives, key=lambda record: (key.distance(record.key), record.key.digest))[:_NEIGHBOURS]

    def choice(self, key: Key, runtime: str) -> Choice | None:
        """The choice for a model, unless it is to be made again. The records that it rests on are used with it."""
        choice = self._foremost(key.digest)
        if not isinstance(choice, Choice):
            return None
        basis = {digest: record for digest in choice.basis if (record := self._settled(digest))}
        is_current = choice.basis == {digest: record.fingerprint for digest, record in basis.items()}
        if not self._is_final(choice) and (not is_current or choice.is_forced or choice.runtime != runtime):
            return None
        for record in basis.values():
            self.use(record)
        self.use(choice)
        return choice

    @property
    def basis(self) -> dict[str, str]:
        return {digest: entry.fingerprint for digest, entry in sorted(self.used.items()) if isinstance(entry, Record)}

    def use(self, entry: Entry) -> None:
        self.used[entry.key.digest] = entry
        self.cache.touch(entry.key.digest)

    def keep(self, entry: Entry) -> None:
        """Something that this run has decided."""
        self.save(entry)
        self.used[entry.key.digest], self.has_news = entry, True

    def save(self, entry: Entry) -> None:
        """For the next run, should this one get no further."""
        if self.may_tune:
            self.cache.offer(entry, over=self._from_cache(entry.key.digest))
            self._cached[entry.key.digest] = entry

    def reject(self, key: Key, name: str, reason: str) -> None:
        """A record that reads well, but does not fit. Any other with its key takes its place."""
        if entry := self._foremost(key.digest):
            self._rejected.append(entry)
        self.used.pop(key.digest, None)
        warn_of(ValueError(reason), f"for {name}")

    def warn_of_near_misses(self, keys: Iterable[Key]) -> None:
        """Whoever names records expects no search for the kernels that they hold."""
        if differences := min(filter(None, (_differences(key, self._all_named) for key in keys)), default=None):
            warnings.warn(f"a named tuning record is only a starting point, since {differences}", stacklevel=1)

    def miss(self, key: Key, name: str) -> None:
        """Notes that something would have to be tuned."""
        if not self.may_tune:
            self._missing[key] = name

    def require_all(self) -> None:
        if self._missing:
            lines = [f"  {name}{self._near_miss(key)}" for key, name in list(self._missing.items())[:_MOST_LISTED]]
            lines += [f"  and {len(self._missing) - len(lines)} more"] * (len(self._missing) > len(lines))
            advice = "Name a bundle or a file that has them with --records, or leave out --no-tune"
            raise RunError("\n".join(["--no-tune was given, and tuning records are missing for:", *lines, advice]))

    def _settled(self, digest: str) -> Record | None:
        if not isinstance(entry := self._foremost(digest), Record):
            return None
        if digest in self.used or self._is_final(entry) or (entry.key.kind == RACE and entry.candidates):
            return entry
        # A record of no search gives way once there is a better guess to try.
        nearest = self.neighbours(entry.key)[:1] if not entry.effort else []
        is_outdated = any(record.key.digest != entry.neighbour for record in nearest)
        return entry if entry.budget >= self.budget and not is_outdated else None

    def _is_final(self, entry: Entry) -> bool:
        return not self.may_tune or entry in self._named.get(entry.key.digest, ())

    def _foremost(self, digest: str) -> Entry | None:
        named = (entry for entry in self._named.get(digest, ()) if entry not in self._rejected)
        if entry := self.used.get(digest) or next(named, None):
            return entry
        return None if (entry := self._from_cache(digest)) in self._rejected else entry

    def _from_cache(self, digest: str) -> Entry | None:
        if digest not in self._cached:
            self._cached[digest] = self.cache.get(digest)
        return self._cached[digest]

    @property
    def _all_named(self) -> list[Entry]:
        return [entries[0] for entries in self._named.values()]

    @cached_property
    def _all(self) -> list[Entry]:
        """Only a miss makes a run read the whole cache."""
        return [*self.cache.entries(), *self._all_named]

    @cached_property
    def _families(self) -> dict[Any, dict[Key, Record]]:
        families: dict[Any, dict[Key, Record]] = defaultdict(dict)
        for entry in self._all:
            if isinstance(entry, Record) and entry.key.kind == KERNEL and entry.effort:
                families[entry.key.family][entry.key] = entry
        return families

    def _near_miss(self, key: Key) -> str:
        differences = _differences(key, self._all)
        return f"; there is one, but {differences}" if differences else ""


def _differences(key: Key, entries: Iterable[Entry]) -> str:
    """In where the most similar record of the same subject was tuned, if there is one."""
    differences = [key.differences(entry.key) for entry in entries if entry.key.subject == key.subject]
    fewest = min(differences, key=len, default=[])
    return " and ".join(fewest)
