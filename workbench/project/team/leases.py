"""Time-limited leases that keep concurrent annotators from getting the same question.

Leases are not decisions, so they are not logged. They are stored in the cache directory, where
several processes can share them, as hashes that contain no user text.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice
from math import ceil
from pathlib import Path

import orjson

from workbench.store.cache import CACHE_DIRECTORY
from workbench.store.permissions import Permissions

LEASE_SECONDS = (
    90  # an open page renews its leases; browsers throttle a hidden tab to once a minute
)
GRACE_SECONDS = 8  # for an answer that is in transit, or a model that has not seen it yet

_LeaseTable = dict[str, dict[str, dict[str, float]]]  # expiry time by topic, holder, question hash
_PRESENCE_MARKER = ""  # leased by everybody who works on a topic, even with no question


@dataclass(frozen=True)
class LeasedQuestions:
    """The set of questions that other holders have leased. Supports `in` and `|`."""

    hashes: frozenset[str]
    excluded: frozenset[Hashable] = frozenset()  # further questions not to ask, unhashed

    def __contains__(self, question: object) -> bool:
        return question in self.excluded or (
            bool(self.hashes) and _hash_question(question) in self.hashes
        )

    def __or__(self, excluded: Iterable[Hashable]) -> LeasedQuestions:
        return LeasedQuestions(self.hashes, self.excluded.union(excluded))


class TaskLeases:
    """The leases of one project.

    Args:
        directory: The project's directory.
        clock: Returns the current time in seconds.
    """

    def __init__(self, directory: Path, clock: Callable[[], float] = time.time) -> None:
        self._path = directory / CACHE_DIRECTORY / "holds.json"
        self._permissions = Permissions.from_directory(directory)
        self._clock = clock

    def acquire[Item](
        self,
        topic: str,
        holder: str,
        choose: Callable[[LeasedQuestions], Iterable[Item]],
        *,
        count: int | None,
        question: Callable[[Item], Hashable],
        keep: Iterable[Hashable] = (),
    ) -> tuple[list[Item], bool]:
        """Lease the next items for `holder`, whose other leases expire after `GRACE_SECONDS`.

        Args:
            topic: The task. Leases of different topics are independent.
            holder: Identifies the client.
            choose: Given the questions that others have leased, yields the rest, best first.
            count: The maximum number of items, or None for all.
            question: Returns the hashable identity of an item.
            keep: Questions that `holder` still displays, whose leases are renewed.

        Returns:
            The leased items, and whether other holders have leased any question.
        """
        with self._edit_leases() as leases:
            holders, now = leases.setdefault(topic, {}), self._clock()
            previous_leases = holders.pop(holder, {})
            leased = LeasedQuestions(
                frozenset(
                    question_hash
                    for expiry_times in holders.values()
                    for question_hash in expiry_times
                )
                - {_PRESENCE_MARKER}
            )
            items = list(islice(choose(leased), count and count + 1))
            if count and len(items) <= count:  # divide the last few among the holders
                count = ceil(
                    len(items)
                    / (
                        1
                        + sum(_PRESENCE_MARKER in expiry_times for expiry_times in holders.values())
                    )
                )
            retained = [
                retained_question for retained_question in keep if retained_question not in leased
            ]
            requested = [
                _PRESENCE_MARKER,
                *map(_hash_question, [*retained, *map(question, items[:count])]),
            ]
            holders[holder] = {
                question_hash: min(expiry_time, now + GRACE_SECONDS)
                for question_hash, expiry_time in previous_leases.items()
            }
            holders[holder].update(dict.fromkeys(requested, now + LEASE_SECONDS))
            return items[:count], bool(leased.hashes)

    def release_all(self, holder: str) -> None:
        """Release all leases of `holder` immediately."""
        with self._edit_leases() as leases:
            for holders in leases.values():
                holders.pop(holder, None)

    @contextmanager
    def _edit_leases(self) -> Iterator[_LeaseTable]:
        """Lock the lease file, yield its unexpired leases, and write them back."""
        with ExitStack() as stack:
            with suppress(OSError):  # a read-only project has no leases
                self._permissions.create_directory(self._path.parent)
                stack.enter_context(self._permissions.create_lock(self._path.with_suffix(".lock")))
            stored: _LeaseTable = {}
            with suppress(OSError, ValueError):  # at worst, a question is asked twice
                stored = orjson.loads(self._path.read_bytes())
            now = self._clock()
            leases = {
                topic: {
                    holder: {
                        question_hash: expiry_time
                        for question_hash, expiry_time in expiry_times.items()
                        if expiry_time > now
                    }
                    for holder, expiry_times in holders.items()
                    if max(expiry_times.values()) > now
                }
                for topic, holders in stored.items()
            }
            yield leases
            with suppress(OSError):
                self._permissions.write_file(self._path, orjson.dumps(leases))


def _hash_question(question: object) -> str:
    return blake2b(repr(question).encode(), digest_size=6).hexdigest()
