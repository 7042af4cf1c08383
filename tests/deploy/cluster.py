"""The chart in a real Kubernetes API server on loopback: `pytest tests/deploy/cluster.py`. CI does not run it.

It needs helm, kubectl, etcd, kube-apiserver and kube-controller-manager, which conda-forge has as kubernetes-helm,
kubernetes-client, etcd and kubernetes-server. The controllers create the pods and their claims, and no node runs them.
"""

import json
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from tests.deploy.chart import CHART, EVERYTHING, LEAST, NOTHING, helm
from tests.support.waiting import free_port, wait_for

CONTROLLERS = "deployment,replicaset,statefulset,garbagecollector,pvc-protection,disruption"


def kubectl(*arguments):
    return subprocess.run(["kubectl", *arguments], capture_output=True, text=True, check=True).stdout


def found(kind):
    return {each["metadata"]["name"]: each for each in json.loads(kubectl("get", kind, "-ojson"))["items"]}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Its default namespace admits only pods that keep the `restricted` security standard."""
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    (tmp_path / "tokens").write_text("test,admin,1,system:masters\n")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    server = f"--server=https://127.0.0.1:{port}", f"--certificate-authority={tmp_path}/ca.pem"
    kubectl("config", "set-cluster", "test", *server)
    kubectl("config", "set-credentials", "test", "--token=test")
    kubectl("config", "set-context", "test", "--cluster=test", "--user=test")
    kubectl("config", "use-context", "test")

    with ExitStack() as stack:

        def start(command):
            log = stack.enter_context((tmp_path / f"{command.split()[0]}.log").open("w"))
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=tmp_path, stderr=log))
            stack.callback(process.kill)

        start(f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}")
        start(
            f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}"
            " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24"
            " --tls-cert-file=tls.pem --tls-private-key-file=tls.pem --token-auth-file=tokens"
            " --service-account-issuer=test --service-account-key-file=tls.pem"
            " --service-account-signing-key-file=tls.pem --authorization-mode=RBAC"
        )
        wait_for(
            lambda: subprocess.run(["kubectl", "get", "ns/default"], capture_output=True).returncode == 0
        )
        start(
            "kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false"
            f" --controllers={CONTROLLERS}"
        )
        kubectl("label", "ns/default", "pod-security.kubernetes.io/enforce=restricted")
        yield


def test_the_chart_installs_upgrades_and_uninstalls(cluster):
    def apply(*values):
        helm("upgrade", "--install", "afterword", CHART, values=[LEAST, *values])

    def components():
        return [each["metadata"]["labels"]["app.kubernetes.io/component"] for each in found("pods").values()]

    apply()
    wait_for(lambda: components() == ["api", "api", "worker", "worker"])
    claims = {name: each["metadata"]["uid"] for name, each in found("pvc").items()}
    assert list(claims) == ["data-afterword-worker-0", "data-afterword-worker-1"]
    assert list(found("pdb")) == ["afterword-api", "afterword-worker"] and not found("hpa")

    # A PodMonitor needs the Prometheus Operator's definitions.
    apply(EVERYTHING, {"metrics": {"podMonitor": {"enabled": False}}})
    assert list(found("hpa")) == ["afterword-api", "afterword-worker"]
    assert "afterword-secrets" in found("secrets")
    wait_for(lambda: any("nodeSelector" in each["spec"] for each in found("pods").values()))

    apply({"worker": {"replicas": 3}})
    wait_for(lambda: "afterword-worker-2" in found("pods"))
    assert not found("hpa") and "afterword-secrets" not in found("secrets")
    assert claims.items() < {name: each["metadata"]["uid"] for name, each in found("pvc").items()}.items()

    helm("uninstall", "afterword")
    wait_for(lambda: not (found("pods") or found("pvc")))

    apply(NOTHING)
    wait_for(lambda: components() == ["api", "api", "worker", "worker"])
    assert not (found("pvc") or found("pdb"))
