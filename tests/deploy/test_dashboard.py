"""A real Prometheus scrapes a real server, and every query of the dashboard must return a number."""

import itertools
import json
import math
import shutil
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.cli import ROOT, fetch
from tests.support.events import session, write_events
from tests.support.model_server import Reply, claim, claims_reply, error_reply, in_turn, simple_claims
from tests.support.stack import scripted
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.slow

PANELS = json.loads((ROOT / "deploy" / "grafana" / "dashboard.json").read_text())["panels"]


@pytest.fixture
def prometheus(require, tmp_path):
    """The port that it scrapes, and a function that asks it."""
    require([] if shutil.which("prometheus") else ["prometheus"])
    port, scraped = free_port(), free_port()
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ROOT / "deploy" / "prometheus" / "rules.yml")],
        "scrape_configs": [
            {"job_name": "afterword-worker", "static_configs": [{"targets": [f"127.0.0.1:{scraped}"]}]}
        ],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"

    def ask(query):
        status, text = fetch(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': query})}")
        assert status != 400, text
        results = json.loads(text)["data"]["result"] if status == 200 else []
        return [value for each in results if math.isfinite(value := float(each["value"][1]))]

    process = subprocess.Popen(
        ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"], stderr=subprocess.DEVNULL
    )
    yield scraped, ask
    process.kill()
    process.wait()


def careless(request):
    if request.purpose == "arbiter" or "garbled" in request.text:
        return Reply("?")
    invented = claim(request.turns[0], "Owns a parrot called Mango")
    return claims_reply(*simple_claims(request.turns), invented)


def test_every_query_returns_data(cli, model, prometheus):
    port, ask = prometheus
    model.script = in_turn(error_reply(401), then=careless)
    cli.settings = scripted(model) | {
        "prices": '{"scripted": {"prompt": 2, "completion": 8}}',
        "stuck_seconds": 60,
        "policy": '{"daily_dollars": 1000}',
    }
    cli.start("serve", "--port", port, port=port).ready()
    wait_for(lambda: ask("afterword_turns_total"))
    # MCP has a server of its own. The rules' tests cover its one query.
    empty = [target["expr"] for panel in PANELS if "MCP" not in panel["title"] for target in panel["targets"]]
    rounds = itertools.count()

    def all_answered():
        user = f"u{next(rounds)}"
        lines = [
            ("I live in Paris.", "I keep bees.", "S: Be brief."),
            ("I moved to Oslo.", "I keep bees."),
            ("garbled",),
        ]
        sessions = [session(*each, id=f"s{n}", user_id=user) for n, each in enumerate(lines)]
        cli.run("publish", write_events(cli.folder / "a.jsonl", *sessions))
        fetch(f"http://127.0.0.1:{port}/v1/memories")
        empty[:] = [query for query in empty if not ask(query)]
        return not empty

    try:
        wait_for(all_answered)
    finally:
        assert empty == []
    assert ask("afterword:dollars_per_turn:rate5m")[0] > 0
