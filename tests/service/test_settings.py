import pytest

from afterword.errors import Misconfigured
from afterword_service.settings import load_settings
from afterword_service.settings.origins import with_origins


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
        ("idle_secs = 7", "`idle_secs` in afterword.toml: no such setting"),
        ("idle_seconds = ", "afterword.toml"),
        ('[tenants.acme]\nkinds = ["gossip"]', r"`tenants.acme.kinds\[0\]` in afterword.toml"),
        ('[policy]\ngate = "yes"\n[tenants.acme]\npaused = true', "^`policy.gate` in afterword.toml"),
        ('Log_Level = "loud"', "^`Log_Level` in afterword.toml"),
        ('[inputs.chat]\nroles = { visitor = "guest" }', "^`inputs.chat.roles.visitor` in afterword.toml"),
        ('kafka_sasl_password = "hunter2"', "AFTERWORD_KAFKA_SASL_MECHANISM"),
    ],
)
def test_a_bad_file_names_the_cause_and_no_secret(load, text, cause):
    with pytest.raises(Misconfigured, match=cause) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


def test_a_log_level_is_read_in_any_case(load):
    assert load('log_level = "WARNING"').log_level == "warning"


def test_a_bad_variable_is_not_blamed_on_the_file(load, monkeypatch):
    monkeypatch.setenv("AFTERWORD_PARTITIONS", "0")
    monkeypatch.setenv("AFTERWORD_POLICY", '{"gate": "yes"}')
    with pytest.raises(Misconfigured, match=r"^AFTERWORD_PARTITIONS: "):
        load("partitions = 3")
    monkeypatch.delenv("AFTERWORD_PARTITIONS")
    with pytest.raises(Misconfigured, match=r"^AFTERWORD_POLICY at `gate`"):
        load("[policy]\npaused = true")


def test_a_message_that_names_a_variable_also_names_the_file_that_set_it(load, monkeypatch, tmp_path):
    monkeypatch.setenv("AFTERWORD_CONFIG", "other.toml")
    (tmp_path / "other.toml").write_text("qdrant_grpc_port = 6334")
    with pytest.raises(Misconfigured) as caught:
        load("")
    assert with_origins(str(caught.value)).endswith("(see `qdrant_grpc_port` in other.toml)")
