"""The entry point of a local worker. Its first message is the job, and the rest are tasks."""

import mmap
import os
import pickle
import sys
import traceback
from contextlib import suppress
from typing import IO

from workbench.project.streaming.executors import SerializedJob


def run_worker(requests: IO[bytes], responses: IO[bytes]) -> None:
    """Load the job, then answer each request with its result or exception until end of file."""
    objects, path, byte_ranges = pickle.load(requests)
    with path.open("rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    job, response = (
        SerializedJob(objects, [arrays[byte_range] for byte_range in byte_ranges]).deserialize(),
        None,
    )
    while True:
        pickle.dump(response, responses)
        responses.flush()
        function, arguments = pickle.load(requests)
        try:
            response = function(job, *arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            response = error


if __name__ == "__main__":
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # keeps prints out of the responses
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError, KeyboardInterrupt), pipe:
        run_worker(sys.stdin.buffer, pipe)
