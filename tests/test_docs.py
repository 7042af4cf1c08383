"""The docs name what the code declares."""

import json
import re

import pytest

from afterword_core import metrics
from afterword_service.operations.interfaces import TYPES, json_schema
from afterword_service.settings import Settings
from tests.support.cli import ROOT

REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_metrics_page_lists_every_metric_with_its_labels_and_meaning():
    declared = {
        f"| `{each._name}{'_total' * (each._type == 'counter')}` "
        f"| {', '.join(each._labelnames)} | {each._documentation} |"
        for each in vars(metrics).values()
        if hasattr(each, "_labelnames") and not isinstance(each, type)
    }
    listed = re.findall(r"(?m)^\| `afterword_.*", (REFERENCE / "monitoring.md").read_text())
    assert set(listed) == declared


def test_tenants_past_the_cap_share_one_series(monkeypatch):
    monkeypatch.setattr(metrics, "_named_tenants", set())
    for number in range(metrics.MAX_TENANTS + 20):
        metrics.publish_for(f"capped-{number}", {}, turns=1)
    [family] = metrics.TENANT_TURNS.collect()
    tenants = {sample.labels["tenant"] for sample in family.samples}
    assert sum(each.startswith("capped-") for each in tenants) == metrics.MAX_TENANTS
    assert metrics.OTHER_TENANTS in tenants


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES).lower()
    assert [
        name for name in Settings.model_fields if not re.search(rf"[`\[](afterword_)?{name}\b", text)
    ] == []


@pytest.mark.parametrize("name", TYPES)
def test_the_published_schemas_are_those_of_the_code(name):
    assert json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text()) == json.loads(
        json.dumps(json_schema(name))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
