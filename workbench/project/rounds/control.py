"""Cross-process lock, status file and cancellation flag of a project's training round."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson
from filelock import Timeout

from workbench.errors import UserError
from workbench.store.permissions import Permissions
from workbench.tagging import TrainingCancelled
from workbench.utils.atomic_write import remove_path, retry_while_in_use

_LOCK_TIMEOUT_SECONDS = 1  # reading the status holds the lock briefly
_REPORT_INTERVAL_SECONDS = 0.3
_STILL_IN_USE = "The previous model is still in use."
ALREADY_RUNNING = "A round is already running. Wait for it, or cancel it."
CRASHED = f"The last round stopped before it was done. {_STILL_IN_USE}"

ProgressCallback = Callable[[float, str], None]  # receives the completed fraction and the stage


class RoundStatus(NamedTuple):
    """The state of the current or last round. The field names are the keys of round.json.

    Attributes:
        running: Whether a round is in progress.
        share: The completed fraction, from 0 to 1.
        stage: A description of the current stage.
        problem: Why the last round produced no model, or "".
    """

    running: bool = False
    share: float = 0
    stage: str = ""
    problem: str = ""


class RoundControl:
    """Lets one round run at a time, and lets any process monitor or cancel it.

    The operating system releases the lock when its holder dies, so a "running" status with a free
    lock means a crash.

    Args:
        directory: The project's models directory, which holds the control files.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._permissions = Permissions.from_directory(directory.parent)
        self._lock_file = directory / "round.lock"
        self._status_file = directory / "round.json"
        self._cancel_file = directory / "round.cancel"
        self._reported_stage, self._reported_at = "", 0.0

    def get_status(self) -> RoundStatus:
        """Return the stored status, or the `CRASHED` problem if its process has died."""
        if not self._status_file.exists():
            return RoundStatus()
        try:
            with self._permissions.create_lock(self._lock_file, timeout=0):
                status = self._read_status()
                return RoundStatus(problem=CRASHED) if status.running else status
        except OSError:  # a timeout, or a read-only project, whose lock can't be tried
            return self._read_status()

    def cancel(self) -> None:
        """Request cancellation, which takes effect at the round's next progress report."""
        self._permissions.create_directory(self._directory)
        self._permissions.create_file(self._cancel_file)

    def clear_cancel_request(self) -> None:
        """Remove a pending cancellation request."""
        remove_path(self._cancel_file)

    def report(self, fraction: float, stage: str) -> None:
        """Store the round's progress, throttled within one stage.

        Raises:
            TrainingCancelled: If cancellation was requested.
        """
        if self._cancel_file.exists():
            raise TrainingCancelled
        now = time.monotonic()
        if stage != self._reported_stage or now - self._reported_at > _REPORT_INTERVAL_SECONDS:
            self._reported_stage, self._reported_at = stage, now
            self._write_status(RoundStatus(True, fraction, stage))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the round lock for the duration of the block.

        Raises:
            UserError: If a round is running.
        """
        self._permissions.create_directory(self._directory)
        lock = self._permissions.create_lock(self._lock_file, timeout=_LOCK_TIMEOUT_SECONDS)
        try:
            lock.acquire()
        except Timeout as error:
            raise UserError(ALREADY_RUNNING) from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def track_round(self) -> Iterator[None]:
        """Hold the round lock, and store the block's outcome as the final status."""
        with self.acquire_lock():
            final_status = RoundStatus(problem=CRASHED)
            try:
                yield
                final_status = RoundStatus()
            except TrainingCancelled, KeyboardInterrupt:
                final_status = RoundStatus(problem=f"The last round was cancelled. {_STILL_IN_USE}")
                raise
            except UserError as error:
                final_status = RoundStatus(problem=str(error))
                raise
            finally:
                self.clear_cancel_request()
                self._write_status(final_status)

    def _read_status(self) -> RoundStatus:
        return RoundStatus(**orjson.loads(retry_while_in_use(self._status_file.read_bytes)))

    def _write_status(self, status: RoundStatus) -> None:
        self._permissions.write_file(self._status_file, orjson.dumps(status._asdict()))
