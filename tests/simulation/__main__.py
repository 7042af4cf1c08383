import sys
from collections import Counter

from afterword_service.app.logs import configure_logs
from tests.simulation.history import check

first, count = map(int, sys.argv[1:])
configure_logs("critical")
faults, failed = Counter(), 0
for seed in range(first, first + count):
    try:
        faults += check(seed)
    except (AssertionError, TimeoutError) as error:
        failed += 1
        print(f"seed {seed}: {error!r}"[:600])
print(f"{count:,} seeds, {failed} failed, {faults.total():,} faults: {dict(faults.most_common())}")
sys.exit(bool(failed))
