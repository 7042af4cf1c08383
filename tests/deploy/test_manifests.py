"""What can be checked of `deploy/` without a cluster or a container engine. `cluster.py` needs an API server."""

import base64
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from afterword_service.cli.main import app
from afterword_service.settings import Settings, load_settings
from tests.deploy.chart import CHART, EVERYTHING, LEAST, NOTHING, helm
from tests.support.cli import ROOT

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


@pytest.fixture
def render(require):
    """Gives the chart's objects by kind and name."""
    require([] if shutil.which("helm") else ["helm"])

    def objects(*values):
        documents = yaml.safe_load_all(helm("template", "afterword", CHART, values=values).stdout)
        return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}

    return objects


def pods(objects):
    workloads = objects["StatefulSet", "afterword-worker"], objects["Deployment", "afterword-api"]
    return [each["spec"]["template"] for each in workloads]


def parsed(arguments):
    """Raises unless the command line takes them."""
    name, *options = arguments
    return get_command(app).get_command(None, name).make_context(name, options).params


@pytest.mark.parametrize("values", [{}, EVERYTHING, NOTHING], ids=["default", "everything", "nothing"])
def test_the_chart_lints_and_fits_the_kubernetes_schemas(render, values):
    helm("lint", "--strict", CHART, values=[LEAST, values])
    for (kind, _), manifest in render(LEAST, values).items():
        if kind not in ("PodMonitor", "ScaledObject"):
            kubernetes_validate.validate(manifest, "1.32", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            pods(render(LEAST))[0] | {"apiVersion": "v1", "kind": "Pod", "x": 1}, "1.32", True
        )


def test_each_pod_gets_settings_that_afterword_accepts(render, tmp_path, monkeypatch):
    objects = render(LEAST, EVERYTHING)
    for name, text in objects["ConfigMap", "afterword-settings"]["data"].items():
        (tmp_path / name).write_text(text)
    for name, value in objects["Secret", "afterword-secrets"]["data"].items():
        monkeypatch.setenv(name, base64.b64decode(value).decode())
    for pod in pods(objects):
        [container] = pod["spec"]["containers"]
        mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
        for each in container["env"]:
            monkeypatch.setenv(each["name"], each["value"].replace(mounts["settings"], str(tmp_path)))
        settings = load_settings()
        assert (settings.kafka_bootstrap, settings.log_level) == ("kafka:9092", "debug")
        assert settings.openai_api_key.get_secret_value() == EVERYTHING["secrets"]["OPENAI_API_KEY"]
        travel = settings.policies.tenants["travel"]
        assert (travel.prompt, travel.daily_tokens) == ('Keep trips: "where" and {{ when }}.', 2_000_000)
        assert settings.data_dir.is_relative_to(mounts["data"])

        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        scraped = parsed(container["args"]).get("metrics_port", settings.metrics_port)
        assert scraped == ports["metrics"] == int(pod["metadata"]["annotations"]["prometheus.io/port"])
        assert ports.get("http", settings.port) == settings.port


def test_the_model_cache_is_writable_and_starts_with_the_images_model(render):
    for pod in pods(render(LEAST)):
        [container], [seeding] = pod["spec"]["containers"], pod["spec"]["initContainers"]
        [cache] = [each["value"] for each in container["env"] if each["name"] == "XDG_CACHE_HOME"]
        [mount] = seeding["volumeMounts"]
        assert mount in container["volumeMounts"] and cache.startswith(f"{mount['mountPath']}/")
        assert seeding["command"][-2:] == [re.search(r"ENV .*XDG_CACHE_HOME=(\S+)", DOCKERFILE)[1], cache]
    assert seeding["command"][-2] in COMPOSE["services"]["worker"]["volumes"]


@pytest.mark.parametrize(
    "change", [{"settings": LEAST["settings"] + "partitions = 12"}, {"secrets": {"A": "b"}}]
)
def test_new_settings_or_secrets_replace_the_pods(render, change):
    for old, new in zip(pods(render(LEAST)), pods(render(LEAST, change)), strict=True):
        assert old["metadata"] != new["metadata"]


def test_workers_keep_their_data_folder_and_scale_on_the_workable_lag(render):
    objects = render(LEAST, {"worker": {"autoscaling": {"enabled": True}}})
    workers = objects["StatefulSet", "afterword-worker"]["spec"]
    assert [each["metadata"]["name"] for each in workers["volumeClaimTemplates"]] == ["data"]
    assert "replicas" not in workers
    [metric] = objects["HorizontalPodAutoscaler", "afterword-worker"]["spec"]["metrics"]
    assert metric["external"]["metric"]["name"] == "afterword_workable_lag_records"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"settings": '# kafka_bootstrap = "k:9092"\nqdrant_url = "http://q"'}, "set kafka_bootstrap"),
        ({"settings": 'kafka_bootstrap = "k:9092"\nqdrant_url = ""'}, "set qdrant_url"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"worker": {"replica": 3}}, "replica"),
    ],
)
def test_the_chart_refuses_values_that_would_not_work(render, values, cause):
    assert cause in helm("template", CHART, values=[LEAST, values], code=1).stderr


def test_the_image_has_every_extra_that_a_server_uses():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    in_image = re.search(r"ARG EXTRAS=(.*)", DOCKERFILE)[1].split(",")
    assert extras.keys() - in_image == {"anthropic", "langgraph", "torch", "dev"}


def test_compose_pins_every_image_and_publishes_on_loopback_alone():
    for service in COMPOSE["services"].values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_compose_mounts_a_settings_file_and_scrapes_the_workers_and_the_api(monkeypatch):
    jobs = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    targets = {each["names"][0]: each["port"] for job in jobs for each in job["dns_sd_configs"]}
    for name in ("worker", "api"):
        service = COMPOSE["services"][name]
        source, target, _ = service["volumes"][0].split(":")
        for variable, value in service["environment"].items():
            monkeypatch.setenv(variable, (value or "").replace(target, str(DEPLOY / source)))
        assert parsed(service["command"]).get("metrics_port", load_settings().metrics_port) == targets[name]


def test_the_steps_name_files_that_exist():
    steps = "".join(re.findall(r"(?s)```sh(.*?)```", (ROOT / "docs" / "guide" / "production.md").read_text()))
    paths = re.findall(r"(?<![\w./:])(?:\.\./|deploy/|examples/)[\w./-]+", steps)
    assert "deploy/helm" in paths and [each for each in paths if not (ROOT / each).exists()] == []


def test_every_variable_is_a_setting():
    texts = (path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    names = {name.lower() for text in texts for name in re.findall(r"AFTERWORD_([A-Z_]+)", text)}
    assert {"kafka_bootstrap", "data_dir"} <= names <= {"config", *Settings.model_fields}


def test_the_rules_pass_their_unit_tests_and_each_alert_has_one_and_a_runbook_entry(require):
    require([] if shutil.which("promtool") else ["promtool"])
    folder = DEPLOY / "prometheus"
    for command in (["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]):
        done = subprocess.run(["promtool", *command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (folder / "rules.yml").read_text())
    runbook = (ROOT / "docs" / "reference" / "monitoring.md").read_text()
    assert sorted(alerts) == sorted(re.findall(r"(?m)^### (Afterword\w+)", runbook))
    assert set(alerts) == set(re.findall(r"alertname: (\w+)\n", (folder / "rules.test.yml").read_text()))
