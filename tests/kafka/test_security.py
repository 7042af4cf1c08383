"""A broker that takes clients only over TLS with SASL."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.events import session, write_events
from tests.support.kafka import Broker, missing_tools
from tests.support.stack import scripted
from tests.support.waiting import free_port, wait_for


@pytest.fixture
def guarded(require, tmp_path):
    require(missing_tools())
    authority, port, broker = trustme.CA(), free_port(), Broker(tmp_path)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    key = authority.issue_cert("127.0.0.1")
    pkcs8 = serialization.load_pem_private_key(key.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "broker.pem").write_bytes(pkcs8 + key.cert_chain_pems[0].bytes())
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ana="right";'
    broker.properties += f"""
listeners=PLAINTEXT://{broker.bootstrap},CONTROLLER://127.0.0.1:{broker.controller_port},SASL_SSL://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config={login}
ssl.keystore.type=PEM
ssl.keystore.location={tmp_path / "broker.pem"}
"""
    with broker:
        yield {
            "kafka_bootstrap": f"127.0.0.1:{port}",
            "partitions": 1,
            "kafka_ca_file": tmp_path / "ca.pem",
            "kafka_sasl_mechanism": "PLAIN",
            "kafka_sasl_username": "ana",
            "kafka_sasl_password": "right",
        }


@pytest.mark.slow
def test_every_client_uses_tls_and_sasl_and_a_wrong_password_gives_one_line(cli, guarded, model):
    cli.settings = guarded | scripted(model)
    cli.start("worker").ready()
    cli.run("publish", write_events(cli.folder / "a.jsonl", session("I keep bees.")))
    assert wait_for(cli.texts) == ["Keeps bees"]
    for wrong in ({"kafka_sasl_password": "quillfern"}, {"kafka_ca_file": "", "kafka_tls": "true"}):
        [line] = cli.run("status", code=1, **wrong).stderr.splitlines()
        assert "TLS and SASL" in line and "quillfern" not in line
