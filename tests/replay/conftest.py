import pytest

from afterword_service.operations import tenant_replay
from afterword_service.tenants import live


@pytest.fixture(autouse=True)
def quick_policies(monkeypatch):
    monkeypatch.setattr(tenant_replay, "FOLLOW_SECONDS", 0.2)
    for name in ("FOLLOW_SECONDS", "BUDGETED_FOLLOW_SECONDS"):
        monkeypatch.setattr(live, name, 0.1)


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
def on_each_host(request):
    """Settings."""
    return request.getfixturevalue("kafka") if request.param == "kafka" else {}
