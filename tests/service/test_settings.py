import pytest

from afterword.errors import Misconfigured
from afterword_service.settings import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def with_file(text):
        (tmp_path / "afterword.toml").write_text(text)
        return load_settings()

    return with_file


def test_the_environment_outranks_the_file_which_takes_either_spelling(load, monkeypatch):
    monkeypatch.setenv("AFTERWORD_IDLE_SECONDS", "5")
    settings = load("idle_seconds = 7\nAFTERWORD_WINDOW_TOKENS = 99")
    assert (settings.idle_seconds, settings.window_tokens) == (5, 99)


def test_a_tenant_inherits_the_shared_policy(load):
    policies = load('idle_seconds = 7\n[policy]\ngate = true\n[tenants.acme]\nkinds = ["fact"]').policies
    acme, other = policies.of("acme"), policies.of("globex")
    assert (acme.idle_seconds, acme.gate, acme.kinds) == (7, True, ("fact",))
    assert "episode" in other.kinds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("idle_secs = 7", "AFTERWORD_IDLE_SECS: no such setting"),
        ("idle_seconds = ", "afterword.toml"),
        ('[tenants.acme]\nkinds = ["gossip"]', "tenants.acme"),
        ('kafka_sasl_password = "hunter2"', "AFTERWORD_KAFKA_SASL_MECHANISM"),
    ],
)
def test_a_bad_file_names_the_cause_and_no_secret(load, text, cause):
    with pytest.raises(Misconfigured, match=cause) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)
