import gc
import multiprocessing
import sys
import traceback
from collections import Counter
from pathlib import Path

from afterword_service.app.process import configure_logs
from tests.simulation.history import STORIES, check


def outcome(seed):
    try:
        return check(seed, upheaval=upheavals[seed % len(upheavals)])
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        print(f"seed {seed}: {error!r:.600} at {Path(place.filename).name}:{place.lineno}", flush=True)
        return None


first, count, processes = map(int, [*sys.argv[1:], 1][:3])
upheavals = sys.argv[4:] or [None]
configure_logs("critical")
gc.freeze()
gc.set_threshold(100_000)
# The seeds of one story go to one process, which then plays its faultless run once.
seeds = sorted(range(first, first + count), key=lambda seed: seed % STORIES)
faults, failed = Counter(), 0
with multiprocessing.get_context("fork").Pool(processes) as pool:
    for done, struck in enumerate(pool.imap(outcome, seeds, max(1, count // STORIES)), 1):
        faults.update(struck)
        failed += struck is None
        if done % 500 == 0:
            print(f"{done:,} of {count:,} seeds, {failed} failed", file=sys.stderr, flush=True)
print(f"{count:,} seeds, {failed} failed, {faults.total():,} faults: {dict(faults.most_common())}")
sys.exit(bool(failed))
