"""Shows which tenants wait: in the checkpoint, for `afterword status`, and as a metric."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from afterword_core import metrics
from afterword_streams.log.topics import StageName
from afterword_streams.runtime.waits import Wait

MAX_REPORT_BYTES = 768
"""The report's share of the 4,096 bytes that Kafka keeps with a committed offset."""
_MAX_DETAIL_CHARS = 300


def waiting_tenants(waits: Sequence[tuple[str, Wait]]) -> dict[str, list[str]]:
    """The tenants under each cause. Those that do not fit are named together, as in the metrics."""
    report: dict[str, list[str]] = defaultdict(list)
    for tenant_id, detail in dict.fromkeys(
        (tenant, wait.detail[:_MAX_DETAIL_CHARS]) for tenant, wait in waits
    ):
        if len(msgspec.json.encode((report, detail * (detail not in report), tenant_id))) > MAX_REPORT_BYTES:
            report[detail if detail in report or not report else "Other causes."].append(
                metrics.OTHER_TENANTS
            )
            break
        report[detail].append(tenant_id)
    return dict(report)


class WaitGauge:
    """One partition's part of `afterword_tenant_waiting`."""

    def __init__(self, stage: StageName) -> None:
        self._stage = stage
        self._shown: set[tuple[str, str]] = set()

    def show(self, waits: Sequence[tuple[str, Wait]]) -> None:
        now = {(metrics.tenant_label(tenant_id), wait.reason) for tenant_id, wait in waits}
        for labels in now ^ self._shown:
            metrics.TENANT_WAITING.labels(self._stage, *labels).inc(1 if labels in now else -1)
        self._shown = now
