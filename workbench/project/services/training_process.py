"""The subprocess of `TrainingService.start`. It writes its outcome to the round status file."""

import logging
import os
import sys
from contextlib import suppress

import orjson

from workbench.errors import UserError
from workbench.project.project import Project
from workbench.project.rounds.options import RoundOptions
from workbench.tagging import TrainingCancelled

if __name__ == "__main__":
    directory, author, options = sys.argv[1:]
    # People keep typing meanwhile, so it leaves them a core.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) - 1, 1)))
    try:
        with suppress(TrainingCancelled, KeyboardInterrupt):
            Project(directory, author=author).training.run(RoundOptions(*orjson.loads(options)))
    except UserError as error:  # any other exception prints its traceback
        logging.getLogger(__name__).error("The training round failed: %s", error)
        sys.exit(1)
