"""Model downloads from the Hugging Face Hub: announced, pinned, with a timeout, and cancellable.

The hub's client retries for minutes and has no way to interrupt it, so it runs in a subprocess,
which reports its progress as JSON lines and is terminated on a timeout or a cancellation.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

# The commits that the documented figures were measured with. Other models use their main branch.
PINNED_REVISIONS = {
    "google-bert/bert-base-cased": "cd5ef92a9fb2f889e972770a36d4ed042daf221e",
    "google-bert/bert-base-multilingual-cased": "3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
TIMEOUT_SECONDS = 20.0  # for the file list, and then for each chunk
_CHUNK_BYTES = 256 * 1024
_POLL_SECONDS = 0.1
_CLEANUP_SECONDS = 2
_CLIENT_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",  # it makes a request of its own
    "HF_HUB_DISABLE_XET": "1",  # it makes further requests, and reports no chunks
    "HF_HUB_ETAG_TIMEOUT": "600",  # the parent process enforces the timeout
}

_logger = logging.getLogger(__name__)


class DownloadError(OSError):
    """The hub refused a model, or did not answer in time."""


class ModelDownloader:
    """Loads pretrained models from a directory, the hub's local cache or the hub, in that order.

    A download that failed is not tried again by the same instance, so that the members of an
    ensemble wait for one timeout and not for one each.

    Args:
        report_status: Called with a line for the user about ten times a second during a download.
            An exception that it raises cancels the download and propagates.
    """

    def __init__(self, report_status: Callable[[str], None] = lambda status: None) -> None:
        self._report_status = report_status
        self._errors: dict[str, str] = {}

    def load[Loaded](
        self, model: str, patterns: Sequence[str], load_directory: Callable[[Path], Loaded]
    ) -> Loaded:
        """Return `load_directory(directory)` for a directory that holds the model's files.

        Args:
            model: A hub name or a directory.
            patterns: Glob patterns of the files to download. They are fetched in this order, so
                end with a file that `load_directory` requires: a partial download then fails.
            load_directory: Raises `OSError` or `ValueError` if a file is missing or damaged.

        Raises:
            DownloadError: The files are not cached and could not be downloaded.
        """
        if (directory := Path(model).expanduser()).is_dir():
            return load_directory(directory)
        from huggingface_hub import snapshot_download

        for revision in _list_revisions(model):
            with suppress(OSError, ValueError):
                cached = snapshot_download(
                    model, revision=revision, allow_patterns=list(patterns), local_files_only=True
                )
                return load_directory(Path(cached))
        if model not in self._errors:
            try:
                directory = self._download(model, patterns)
            except DownloadError as error:
                self._errors[model] = str(error)
            else:
                return load_directory(directory)
        raise DownloadError(self._errors[model])

    def _download(self, model: str, patterns: Sequence[str]) -> Path:
        from huggingface_hub import constants

        if constants.is_offline_mode():
            raise DownloadError("it is not in the cache, and HF_HUB_OFFLINE is set")
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, constants.HF_HUB_CACHE, model, *patterns],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _CLIENT_ENVIRONMENT,
        )
        events: SimpleQueue[dict[str, Any]] = SimpleQueue()
        Thread(target=_read_events, args=(process, events), daemon=True).start()
        try:
            return self._wait_for_directory(model, events)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CLEANUP_SECONDS)
            process.kill()
            process.wait()

    def _wait_for_directory(self, model: str, events: SimpleQueue[dict[str, Any]]) -> Path:
        from huggingface_hub import constants

        status, timeout = f"Asking the model hub for {model}", TIMEOUT_SECONDS
        deadline, total_bytes, received_bytes = float("inf"), 0, 0
        while True:
            self._report_status(status)
            try:
                event = events.get(timeout=_POLL_SECONDS)
            except Empty:
                if time.monotonic() > deadline:
                    raise DownloadError(f"the hub sent no data for {timeout:g} seconds") from None
                continue
            match event:
                case {"directory": directory}:
                    return Path(directory)
                case {"error": message}:
                    raise DownloadError(message)
                case {"total_bytes": total_bytes} if total_bytes:
                    # A caching proxy may need the longer timeout that the hub's client is given.
                    timeout = max(timeout, constants.HF_HUB_DOWNLOAD_TIMEOUT)
                    size, cache = _format_size(total_bytes), constants.HF_HUB_CACHE
                    _logger.warning("Downloading %s (%s) to %s.", model, size, cache)
                case {"chunk_bytes": chunk_bytes}:
                    received_bytes += chunk_bytes
            if total_bytes:
                fraction = min(received_bytes / total_bytes, 1)
                status = f"Downloading {model}: {fraction:.0%} of {_format_size(total_bytes)}"
            deadline = time.monotonic() + timeout


def _list_revisions(model: str) -> list[str]:
    """Return the revisions to try. A mirror may serve the main branch alone."""
    return [PINNED_REVISIONS[model], "main"] if model in PINNED_REVISIONS else ["main"]


def _format_size(byte_count: int) -> str:
    return f"{max(round(byte_count / 1e6), 1):,} MB"


def _read_events(process: subprocess.Popen[bytes], events: SimpleQueue[dict[str, Any]]) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            events.put(json.loads(line))
    events.put({"error": "the download process stopped"})


def _write_event(**event: object) -> None:
    print(json.dumps(event), flush=True)


def _fetch_files(cache_directory: str, model: str, patterns: Sequence[str]) -> Path:
    """Run in the subprocess: list the model's files, then fetch those that the cache lacks."""
    from huggingface_hub import constants, hf_hub_download, model_info, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils.tqdm import tqdm

    class ChunkReporter(tqdm):
        def update(self, n: float | None = 1) -> None:
            _write_event(chunk_bytes=n or 0)

    constants.DOWNLOAD_CHUNK_SIZE = _CHUNK_BYTES
    _write_event(started=True)
    for revision in _list_revisions(model):
        try:
            info = model_info(model, revision=revision, files_metadata=True)
            break
        except HfHubHTTPError as error:
            if revision == "main" or error.response.status_code not in (403, 404):
                raise
    sizes = {
        file.rfilename: file.size or 0
        for pattern in patterns
        for file in info.siblings or ()
        if fnmatchcase(file.rfilename, pattern)
    }
    if not sizes:
        raise DownloadError(f"it has no file that matches {', '.join(patterns)}")
    _write_event(
        total_bytes=sum(
            size
            for name, size in sizes.items()
            if not isinstance(try_to_load_from_cache(model, name, cache_directory, info.sha), str)
        )
    )
    for name in sizes:
        path = hf_hub_download(
            model, name, revision=revision, cache_dir=cache_directory, tqdm_class=ChunkReporter
        )
    return Path(path).parents[name.count("/")]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the client deletes a partial file
    try:
        _write_event(directory=str(_fetch_files(sys.argv[1], sys.argv[2], sys.argv[3:])))
    except Exception as failure:  # the client raises the errors of several libraries
        _write_event(error=(str(failure).strip() or type(failure).__name__).splitlines()[0][:200])
