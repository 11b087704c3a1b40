"""Executors that run a job in this process, in local worker processes or on a Dask cluster."""

import io
import logging
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cloudpickle

from workbench.errors import UserError, describe_missing_extra
from workbench.project.standalone.jobs import (
    Executor,
    InlineExecutor,
    Job,
    translate_scratch_errors,
)

_LOCK_FACTORIES = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_MIN_SHARED_BYTES = 2**16  # a smaller buffer is pickled in band
_ALIGNMENT_BYTES = 64
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "RAYON")], "1"
)
_MIN_CHUNKS_PER_WORKER = 5  # fewer would not amortize a worker's start-up
_WORKER_TIMEOUT_SECONDS = 30  # for a cluster that has no worker
_CONNECT_TIMEOUT_SECONDS = 10
_DISTRIBUTION = "entity-workbench"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Replaces each lock, which can't be pickled, with a new one."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _LOCK_FACTORIES:
            return _LOCK_FACTORIES[type(value)], ()
        return super().reducer_override(value)


class SerializedJob(NamedTuple):
    """A pickled job, so that every worker has identical models and none rebuilds them.

    Large arrays are out of band, so that processes can memory-map one copy. It passes only between
    the processes of one run, and is never persisted.
    """

    objects: bytes
    arrays: Sequence[Any]  # buffers

    @classmethod
    def from_job(cls, job: Job) -> SerializedJob:
        """Warm up `job` and pickle it."""
        job.warm_up()
        objects, arrays = io.BytesIO(), []

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _MIN_SHARED_BYTES:
                return True
            arrays.append(buffer.raw())
            return False

        _Pickler(objects, protocol=5, buffer_callback=is_in_band).dump(job)
        return cls(objects.getvalue(), arrays)

    def deserialize(self) -> Job:
        """Return a copy of the job."""
        job: Job = pickle.loads(self.objects, buffers=self.arrays)
        return job


class _WorkerProcess:
    """A worker subprocess, driven through its standard input and output.

    It is a fresh interpreter, so no lock or thread is forked and the user's script is not run
    again. It reads from a pipe, and so exits when its parent does, however that happens.
    """

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.project.streaming.worker_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _SINGLE_THREAD_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def send_request(self, message: Any) -> Any:
        requests, responses = self._process.stdin, self._process.stdout
        assert requests and responses
        try:
            pickle.dump(message, requests)
            requests.flush()
            response = pickle.load(responses)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(
                "A worker process ended early, perhaps for lack of memory. Try fewer --workers."
            ) from error
        if isinstance(response, Exception):
            raise response
        return response

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self.kill()


class ProcessExecutor:
    """An executor that dispatches each task to an idle worker process on this machine."""

    def __init__(self, processes: list[_WorkerProcess], threads: ThreadPoolExecutor) -> None:
        self.parallelism, self._threads = len(processes), threads
        self._idle: SimpleQueue[_WorkerProcess] = SimpleQueue()
        for process in processes:
            self._idle.put(process)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        return self._threads.submit(self._run_on_idle_worker, (function, arguments)).result

    def _run_on_idle_worker(self, message: Any) -> Any:
        process = self._idle.get()
        try:
            return process.send_request(message)
        finally:
            self._idle.put(process)


@contextmanager
def start_process_executor(serialized: SerializedJob, count: int) -> Iterator[ProcessExecutor]:
    """Start `count` worker processes with the job loaded, and kill them on exit."""
    with ExitStack() as stack:
        with translate_scratch_errors():
            directory = TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True)
            path = Path(stack.enter_context(directory), "arrays")
            setup_message = serialized.objects, path, _write_arrays(serialized, path)
        processes = []
        for _ in range(count):
            processes.append(_WorkerProcess())
            stack.callback(processes[-1].close)
        threads = stack.enter_context(ThreadPoolExecutor(count))
        for process in processes:
            stack.callback(process.kill)  # first, or the threads would wait for their tasks
        list(threads.map(lambda process: process.send_request(setup_message), processes))
        directory.cleanup()  # the mappings stay valid, and a crash leaves no file behind
        yield ProcessExecutor(processes, threads)


def _write_arrays(serialized: SerializedJob, path: Path) -> list[slice]:
    """Write the out-of-band buffers to `path`, aligned, and return the byte range of each."""
    byte_ranges = []
    with path.open("wb") as file:
        file.write(bytes(_ALIGNMENT_BYTES))  # an empty file can't be mapped
        for array in serialized.arrays:
            byte_ranges.append(slice(file.tell(), file.tell() + file.write(array)))
            file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
    return byte_ranges


class _RemoteJob:
    """A job on a Dask worker. It is deserialized once per worker, and transferred serialized."""

    def __init__(self, serialized: SerializedJob) -> None:
        self._serialized, self._lock = serialized, threading.Lock()
        self._job: Job | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteJob, (self._serialized,)

    def run(self, function: Callable[..., Any], arguments: _Opaque) -> Any:
        with self._lock:
            self._job = self._job or self._serialized.deserialize()
        return _Opaque(function(self._job, *arguments.value))


class _Opaque:
    """Hides a value from Dask, whose search for tasks in containers is slow and loses types."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _create_remote_job(serialized: _Opaque) -> _RemoteJob:
    return _RemoteJob(serialized.value)


class DaskExecutor:
    """An executor that submits each task to a Dask cluster."""

    def __init__(self, client: Any, serialized: SerializedJob) -> None:
        self._client = client
        self._wait_for_workers()
        self._check_versions()
        copied = SerializedJob(serialized.objects, list(map(bytearray, serialized.arrays)))
        # As a task, it stays with the scheduler. Scattered data would be lost with its worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self._remote_job = client.submit(_create_remote_job, _Opaque(copied), pure=False)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        task = _RemoteJob.run, self._remote_job, function, _Opaque(arguments)
        future = self._client.submit(*task, pure=False)
        return partial(self._wait_for_result, future)

    def _wait_for_result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_CONNECT_TIMEOUT_SECONDS).value
            except TimeoutError:
                self._wait_for_workers()

    def _wait_for_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise UserError("The cluster has no workers. Start some, and try again.") from error
        self.parallelism = sum(self._client.nthreads().values())

    def _check_versions(self) -> None:
        expected = version(_DISTRIBUTION)
        installed = self._client.run(version, _DISTRIBUTION, on_error="return")
        try:
            installed["The scheduler"] = self._client.run_on_scheduler(version, _DISTRIBUTION)
        except PackageNotFoundError:
            installed["The scheduler"] = None
        for machine, actual in installed.items():
            if actual != expected and not isinstance(actual, OSError):  # OSError: it just left
                raise UserError(f"{machine} needs {_DISTRIBUTION} {expected}. Install it there.")


@contextmanager
def connect_dask_executor(serialized: SerializedJob, address: str) -> Iterator[DaskExecutor]:
    """Connect to the Dask scheduler at `address`, and send it the job.

    Raises:
        UserError: Dask is not installed, or the cluster is unreachable, has no workers, runs
            another version of this package or fails during the run.
    """
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise UserError(describe_missing_extra("--scheduler", "dask")) from error
    try:
        client: Any = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}. Check the address, such as tcp://HOST:8786."
        ) from error
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True  # it logs a lost scheduler's traceback
    try:
        yield DaskExecutor(client, serialized)
    except KilledWorker as error:
        raise UserError("Workers keep dying on one chunk. Give them more memory.") from error
    except (CancelledError, OSError) as error:
        raise UserError(f"Lost the scheduler at {address}. Check it, and try again.") from error
    finally:
        client.close()
        logger.disabled = was_disabled


def create_executor(
    job: Job, chunk_count: int, worker_count: int | None, scheduler: str | None
) -> AbstractContextManager[Executor]:
    """Return a context manager for the executor that should run `job`.

    Args:
        worker_count: The number of local processes. None derives it from `chunk_count` and the
            available CPUs.
        scheduler: The address of a Dask scheduler. It excludes `worker_count`.
    """
    if worker_count is not None and (worker_count < 1 or scheduler):
        raise UserError("Give --workers as 1 or more, and only without --scheduler.")
    if worker_count is None and chunk_count >= 2 * _MIN_CHUNKS_PER_WORKER and not scheduler:
        from joblib import cpu_count  # unlike the standard library's, it heeds a container's limit

        worker_count = min(cpu_count(), chunk_count // _MIN_CHUNKS_PER_WORKER)
    worker_count = min(worker_count or 1, chunk_count)
    if worker_count == 1 and not scheduler:
        return nullcontext(InlineExecutor(job))

    serialized = SerializedJob.from_job(job)
    return (
        connect_dask_executor(serialized, scheduler)
        if scheduler
        else start_process_executor(serialized, worker_count)
    )
