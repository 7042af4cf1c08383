"""Metrics by tenant, with series for the largest tenants only. Who those are is settled anew at each scrape.

What was counted since the last scrape goes to exactly one series, the tenant's own or `(other)`, and stays there. So
no counter falls or jumps when a tenant moves, and rates add up to the true total. A tenant that comes back goes on
from the value that it last showed.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

MAX_TENANTS = 100
OTHER_TENANTS = "(other)"
HALF_LIFE_SECONDS = 6 * 3600
_HEAD_START = 1.2
"""For a tenant that has series, so that two of about the same size do not keep changing places."""


class TenantSeries(Collector):
    """A tenant's size is its greatest share of any of the counters, where older counts weigh less."""

    def __init__(
        self, counters: Mapping[str, str], waiting: tuple[str, str], clock: Callable[[], float]
    ) -> None:
        """`counters` and `waiting` give names with their meanings."""
        self._counters, self._waiting, self._clock = counters, waiting, clock
        self._scraped_at = clock()
        self._new: dict[str, Counter[str]] = defaultdict(Counter)
        self._shown: dict[str, Counter[str]] = defaultdict(Counter)
        self._recent: dict[str, dict[str, float]] = {name: defaultdict(float) for name in counters}
        self._named: set[str] = set()
        self._waits: Counter[tuple[str, str, str]] = Counter()

    def count(self, tenant_id: str, counter: str, amount: int) -> None:
        if amount > 0:
            self._new[tenant_id][counter] += amount

    def wait(self, stage: str, tenant_id: str, reason: str, partitions: int) -> None:
        """Add to the partitions on which a tenant waits, or take away."""
        key = stage, tenant_id, reason
        self._waits[key] += partitions
        if not self._waits[key]:
            del self._waits[key]

    def collect(self) -> Iterator[Metric]:
        new, self._new = self._new, defaultdict(Counter)
        sizes = self._sizes(new)
        self._named = set(heapq.nlargest(MAX_TENANTS, sizes, key=sizes.__getitem__))
        for tenant_id, counts in new.items():
            self._shown[tenant_id if tenant_id in self._named else OTHER_TENANTS].update(counts)
        tenants = sorted(self._named | ({OTHER_TENANTS} & self._shown.keys()))
        for name, meaning in self._counters.items():
            family = CounterMetricFamily(name, meaning, labels=["tenant"])
            for tenant_id in tenants:
                family.add_metric([tenant_id], self._shown[tenant_id][name])
            yield family
        yield self._waiting_family(sizes)

    def _sizes(self, new: Mapping[str, Counter[str]]) -> dict[str, float]:
        before, self._scraped_at = self._scraped_at, self._clock()
        fading, sizes = (
            0.5 ** ((self._scraped_at - before) / HALF_LIFE_SECONDS),
            defaultdict[str, float](float),
        )
        for name, recent in self._recent.items():
            for tenant_id in recent:
                recent[tenant_id] *= fading
            for tenant_id, counts in new.items():
                recent[tenant_id] += counts[name]
            total = sum(recent.values()) or 1
            for tenant_id, amount in recent.items():
                share = amount / total * (_HEAD_START if tenant_id in self._named else 1)
                sizes[tenant_id] = max(sizes[tenant_id], share)
        return sizes

    def _waiting_family(self, sizes: Mapping[str, float]) -> Metric:
        """It has a cap of its own, since an alert must name a small tenant too."""
        waiting = sorted({tenant_id for _, tenant_id, _ in self._waits})
        named = set(heapq.nlargest(MAX_TENANTS, waiting, key=lambda each: sizes.get(each, 0)))
        sums: Counter[tuple[str, str, str]] = Counter()
        for (stage, tenant_id, reason), partitions in self._waits.items():
            sums[stage, tenant_id if tenant_id in named else OTHER_TENANTS, reason] += partitions
        family = GaugeMetricFamily(*self._waiting, labels=["stage", "tenant", "reason"])
        for labels, partitions in sums.items():
            family.add_metric(labels, partitions)
        return family
