"""Thread-safe in-memory caches of values that are costly to derive from the log.

A value is valid for one version, which must cover everything that the value is computed from.
Declare the version's type, as in `VersionedCache[NamePool, LogVersion]`, so that the type checker
rejects a lookup that omits a component.
"""

import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, NewType

from workbench.store.log import LogEntry

LogVersion = NewType("LogVersion", tuple[str, ...])


def compute_log_version(entries: Iterable[LogEntry]) -> LogVersion:
    """Return the version of a value that is folded from `entries`: their keys, in order."""
    return LogVersion(tuple(entry.key for entry in entries))


class VersionedCache[Value, Version: Hashable = Hashable]:
    """Holds one value per slot, built once per version however many threads request it."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[Version, Value]] = {}
        self._lock = threading.RLock()

    def get(self, slot: Hashable, version: Version, build: Callable[[], Value]) -> Value:
        """Return the value in `slot`, replacing it with `build()` if its version differs."""
        with self._lock:
            if slot in self._slots:
                cached_version, value = self._slots[slot]
                if cached_version == version:
                    return value
            value = build()
            self._slots[slot] = version, value
            return value


class _CacheItem[Value](NamedTuple):
    key: Hashable
    version: Hashable
    value: Value

    def is_current(self, key: Hashable, version: Hashable) -> bool:
        return (self.key, self.version) == (key, version)


class BackgroundCache[Value, Key: Hashable = Hashable, Version: Hashable = Hashable]:
    """A stale-while-revalidate cache of one value.

    A changed `key` invalidates the value. A changed `version` only marks it stale.
    """

    def __init__(self) -> None:
        self._item: _CacheItem[Value] | None = None
        self._build_lock = threading.Lock()
        self._refresh_lock = threading.Lock()
        self._has_failed = False

    @property
    def is_refreshing(self) -> bool:
        """Whether a background thread is building a value."""
        return self._refresh_lock.locked()

    def get(
        self, key: Key, version: Version, build: Callable[[], Value], *, wait: bool = True
    ) -> Value:
        """Return the value for `key` and `version`, calling `build` if it is not cached.

        Args:
            wait: If False, return a stale value of the same `key` and rebuild in the background.
        """
        item = self._item
        if item is not None and item.is_current(key, version):
            return item.value
        if wait or item is None or item.key != key or self._has_failed:
            return self._get_or_build(key, version, build)
        self.start_refresh(key, version, build)
        return item.value

    def has_value(self, key: Key) -> bool:
        """Whether `get(wait=False)` has a value for `key`, or an error to raise."""
        return self._has_failed or (self._item is not None and self._item.key == key)

    def start_refresh(self, key: Key, version: Version, build: Callable[[], Value]) -> None:
        """Build the value in a background thread, unless one is already running."""
        if self._refresh_lock.acquire(blocking=False):
            threading.Thread(target=self._refresh, args=(key, version, build), daemon=True).start()

    def _get_or_build(self, key: Key, version: Version, build: Callable[[], Value]) -> Value:
        with self._build_lock:
            if self._item is None or not self._item.is_current(key, version):
                self._item, self._has_failed = _CacheItem(key, version, build()), False
            return self._item.value

    def _refresh(self, key: Key, version: Version, build: Callable[[], Value]) -> None:
        try:
            self._get_or_build(key, version, build)
        except Exception:
            logging.getLogger(__name__).exception("A background rebuild failed")
            self._has_failed = True  # the next caller builds it, and so receives the error
        finally:
            self._refresh_lock.release()
