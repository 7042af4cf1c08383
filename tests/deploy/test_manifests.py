"""What can be checked of `deploy/` without a container engine."""

import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from afterword_service.settings import Settings
from tests.support.cli import ROOT

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
OBJECTS = [
    each
    for name in yaml.safe_load((DEPLOY / "kubernetes" / "kustomization.yaml").read_text())["resources"]
    for each in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]


@pytest.mark.parametrize("manifest", OBJECTS, ids=lambda each: f"{each['kind']}-{each['metadata']['name']}")
def test_a_manifest_fits_the_kubernetes_schema_and_a_misspelt_one_does_not(manifest):
    kubernetes_validate.validate(manifest, "1.32", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"spek": {}}, "1.32", strict=True)


def test_compose_pins_every_image_and_publishes_on_loopback_alone():
    for service in COMPOSE["services"].values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_every_variable_is_a_setting():
    texts = (path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    names = {name.lower() for text in texts for name in re.findall(r"AFTERWORD_([A-Z_]+)", text)}
    assert {"kafka_bootstrap", "data_dir"} <= names <= Settings.model_fields.keys()


def test_the_rules_pass_their_unit_tests_and_each_alert_has_one_and_a_runbook_entry(require):
    require([] if shutil.which("promtool") else ["promtool"])
    folder = DEPLOY / "prometheus"
    for command in (["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]):
        done = subprocess.run(["promtool", *command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    alerts = re.findall(r"alert: (\w+)", (folder / "rules.yml").read_text())
    runbook = (ROOT / "docs" / "reference" / "monitoring.md").read_text()
    assert alerts == re.findall(r"(?m)^### (Afterword\w+)", runbook)
    assert set(alerts) == set(re.findall(r"alertname: (\w+)\n", (folder / "rules.test.yml").read_text()))
