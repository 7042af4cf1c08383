import pytest

from afterword_extractors.llm import client
from afterword_service.tenants import live
from afterword_streams.tenants import account


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    backoff = client.Backoff(0.005, 0.05)
    monkeypatch.setattr(client, "Backoff", lambda *_: backoff)
    monkeypatch.setattr(account, "LOOK_SECONDS", 0.05)
    for name in ("FOLLOW_SECONDS", "BUDGETED_FOLLOW_SECONDS", "UNBUDGETED_WRITE_SECONDS"):
        monkeypatch.setattr(live, name, 0.1)
