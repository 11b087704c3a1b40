"""The protocols of streaming jobs and their executors, and the disk spool between passes."""

import pickle
import tempfile
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workbench.errors import UserError
from workbench.formats.tables.chunked_output import EncodedChunk

if TYPE_CHECKING:
    import pandas as pd

FRAME_FORMAT = "frame"  # the output format that yields data frames
_MAX_SPOOL_MEMORY_BYTES = 2**20

ProgressCallback = Callable[[str, int], None]  # receives the stage and its number of finished rows


@contextmanager
def translate_scratch_errors() -> Iterator[None]:
    """Translate an `OSError` on a temporary file into a `UserError`."""
    try:
        yield
    except OSError as error:
        raise create_scratch_error(
            f"{error.strerror or error} in {tempfile.gettempdir()}"
        ) from error


def create_scratch_error(cause: str) -> UserError:
    """Return the error for a temporary file that can't be written."""
    return UserError(
        f"Can't keep temporary files: {cause}. Make room, or set TMPDIR to another folder."
    )


class Spool:
    """An append-only sequence of pickled values that spills to disk.

    Its file is unnamed, so no other process can read it and it never outlives this one.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._offsets: list[int] = []

    def add(self, value: Any) -> None:
        with translate_scratch_errors():
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(value, self._file)
            self._file.flush()

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Any]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()


class ChunkResults(Protocol):
    """The results of one chunk, convertible to a piece of an output file or to a data frame."""

    def encode(self, file_format: str) -> EncodedChunk: ...

    def to_frame(self) -> pd.DataFrame:
        """Return the results as a data frame."""


ChunkOutcome = tuple[ChunkResults, Counter[str]]


class Job(ABC):
    """A command with its models. It refers to no project, so it can be sent to another process."""

    @abstractmethod
    def warm_up(self) -> None:
        """Trigger the models' lazy initialization, so that the workers needn't each repeat it."""

    @abstractmethod
    def run(self, chunk: Any) -> ChunkOutcome:
        """Return the results and counts of a chunk that is the whole input, or is independent."""


class Reducer(Protocol):
    """The reduce step between the two passes of a `TwoPassJob`."""

    def add(self, summary: Any, /) -> None:
        """Accumulate the summary of the next chunk."""

    def iter_contexts(self) -> Iterable[Any]:
        """Yield, for each chunk in order, the context that it needs from the other chunks."""

    def close(self) -> None:
        """Release temporary storage."""


class TwoPassJob(Job):
    """A job in which a row's result depends on the other rows."""

    @abstractmethod
    def compute_draft(self, chunk: Any) -> tuple[Any, Any]:
        """Run the costly first pass. Return its draft, and a summary for the reducer."""

    @abstractmethod
    def create_reducer(self) -> Reducer:
        """Return a new, empty reducer."""

    @abstractmethod
    def finish(self, draft: Any, context: Any, /) -> ChunkOutcome:
        """Run the second pass on a chunk's draft, with its `context` from the reducer."""

    def run(self, chunk: Any) -> ChunkOutcome:
        draft, summary = self.compute_draft(chunk)
        with closing(self.create_reducer()) as reducer:
            reducer.add(summary)
            [context] = reducer.iter_contexts()
        return self.finish(draft, context)


class Executor(Protocol):
    """Runs tasks in processes that each hold a copy of the job."""

    @property
    def parallelism(self) -> int:
        """The number of tasks that run in parallel, or 0 if they run in the calling thread."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        """Schedule `function(job, *arguments)`, and return a callable that awaits its result."""


class InlineExecutor(NamedTuple):
    """An executor that runs each task in the calling thread, when its result is requested."""

    job: Job
    parallelism: int = 0

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        return lambda: function(self.job, *arguments)


def run_job(
    job: Job,
    chunks: Iterable[Any],
    output_format: str,
    executor: Executor,
    progress: ProgressCallback,
) -> Iterator[tuple[Any, Counter[str]]]:
    """Run `job` on `chunks`, and yield each one's output and counts, in order.

    Args:
        output_format: A file format, for pieces of a file, or `FRAME_FORMAT`, for data frames.
    """
    if not isinstance(job, TwoPassJob):
        yield from _map_tasks(
            executor, _run_chunk, zip(chunks, repeat(output_format)), progress, "Working"
        )
        return
    with closing(job.create_reducer()) as reducer, closing(Spool()) as drafts:
        for draft, summary in _map_tasks(executor, _draft_chunk, zip(chunks), progress, "Working"):
            drafts.add(draft)
            reducer.add(summary)
        progress("Comparing rows", 0)
        tasks = (
            (*pair, output_format) for pair in zip(drafts, reducer.iter_contexts(), strict=True)
        )
        yield from _map_tasks(executor, _finish_chunk, tasks, progress, "Writing")


def _map_tasks(
    executor: Executor,
    function: Callable[..., tuple[int, Any]],
    tasks: Iterable[tuple[Any, ...]],
    progress: ProgressCallback,
    stage: str,
) -> Iterator[Any]:
    """Yield results in order. At most two tasks per worker are pending, which bounds memory."""
    pending: deque[Callable[[], tuple[int, Any]]] = deque()
    remaining, finished_rows = iter(tasks), 0
    while True:
        while len(pending) <= 2 * executor.parallelism and (task := next(remaining, None)):
            pending.append(executor.submit(function, *task))
        if not pending:
            return
        row_count, result = pending.popleft()()
        progress(stage, finished_rows := finished_rows + row_count)
        yield result


def _run_chunk(job: Job, chunk: Any, output_format: str) -> tuple[int, Any]:
    return len(chunk), _format_output(job.run(chunk), output_format)


def _draft_chunk(job: TwoPassJob, chunk: Any) -> tuple[int, Any]:
    draft, summary = job.compute_draft(chunk)
    return len(chunk), (pickle.dumps((len(chunk), draft)), summary)  # only a worker unpickles it


def _finish_chunk(
    job: TwoPassJob, pickled_draft: bytes, context: Any, output_format: str
) -> tuple[int, Any]:
    row_count, draft = pickle.loads(pickled_draft)
    return row_count, _format_output(job.finish(draft, context), output_format)


def _format_output(outcome: ChunkOutcome, output_format: str) -> tuple[Any, Counter[str]]:
    results, counts = outcome
    return results.to_frame() if output_format == FRAME_FORMAT else results.encode(
        output_format
    ), counts
