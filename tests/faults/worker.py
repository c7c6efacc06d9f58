"""Loads and publishes the table t, and kills its own process just before its Nth statement, if given an N."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from assay.errors import AssayError
from assay.warehouse import engine_for
from tests.support.site import Site


def die_before(url, doomed):
    engine, counter = engine_for(url), count(1)
    guarded = engine._guarded  # every statement passes through it

    def counting(self):
        if next(counter) == doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        return guarded(self)

    engine._guarded = counting
    return counter


def main(folder, url, doomed=0):
    counter = die_before(url, int(doomed))
    try:
        Site(Path(folder), url).run()
    except AssayError as error:
        sys.exit(str(error))
    print(next(counter))


if __name__ == "__main__":
    main(*sys.argv[1:])
