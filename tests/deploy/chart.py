"""Running Helm on the chart, and the values that it is tried with."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.cli import ROOT

CHART = ROOT / "deploy" / "helm"

LEAST = {
    "image": {"repository": "registry.example/afterword"},
    "settings": 'kafka_bootstrap = "kafka:9092"\nqdrant_url = "http://qdrant:6333"\n',
}
_PLACED = {
    "podAnnotations": {"team": "memory"},
    "nodeSelector": {"pool": "cpu"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
}
EVERYTHING = {
    "image": {"tag": "1.0", "pullSecrets": ["registry"]},
    # As Windows saves it.
    "settings": (
        f'\ufeff{LEAST["settings"]}model = "gpt-6-luna"\n'
        '[tenants.travel]\nprompt_file = "travel.txt"\ndaily_tokens = 2000000\n'
    ).replace("\n", "\r\n"),
    "files": {"travel.txt": 'Keep trips: "where" and {{ when }}.'},
    "env": {"AFTERWORD_LOG_LEVEL": "debug"},
    "secrets": {"OPENAI_API_KEY": 'sk-#1: "é"'},
    "existingSecret": "mine",
    "filesSecret": "certificates",
    "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/afterword"}},
    "metrics": {"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
    "worker": _PLACED | {"autoscaling": {"enabled": True, "targetLag": 2_000_000}},
    "api": _PLACED | {"autoscaling": {"enabled": True}},
}
NOTHING = {
    "metrics": {"annotations": False},
    "worker": {"maxUnavailable": 0, "persistence": {"enabled": False}},
    "api": {"maxUnavailable": 0},
}


def helm(*arguments, values=(), code=0):
    """Later `values` outrank earlier ones."""
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(values))]
        for file, each in zip(files, values, strict=True):
            file.write_text(json.dumps(each))
        command = ["helm", *arguments, *(f"--values={file}" for file in files)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done
