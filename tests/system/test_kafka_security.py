"""TLS and SASL against the real broker. Its OAUTHBEARER listener takes unsigned tokens, and the issuer is a mock."""

import base64
import json
import re
import subprocess
import time
import urllib.parse

import pytest

from harness import (
    PASSWORD,
    USER,
    Broker,
    Certificates,
    Sink,
    Stipule,
    wait_until_equal,
)

WRONG = "not-the-right-password"


@pytest.fixture
def contract(stipule: Stipule, broker: Broker) -> str:
    topic = broker.create_topic()
    broker.produce(topic, ['{"id": 1}'] * 3)
    return str(
        stipule.write("events.yaml", f"name: events\nsource: {{topic: {topic}}}\nschema: [{{name: id, type: int}}]\n")
    )


def check(stipule: Stipule, contract: str, kafka: dict[str, object]) -> subprocess.CompletedProcess[str]:
    return stipule.run("check", contract, "--config", stipule.config({"kafka": kafka}), "--format", "json")


def assert_reads(stipule: Stipule, contract: str, kafka: dict[str, object]) -> None:
    checked = check(stipule, contract, kafka)
    assert checked.returncode == 0, checked.stderr
    assert json.loads(checked.stdout)["contracts"][0]["messages"] == 3


def token(seconds: int) -> str:
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": USER, "iat": now - 10, "exp": now + seconds}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def oauth(broker: Broker, url: str) -> dict[str, object]:
    kafka = {name: value for name, value in broker.sasl("OAUTHBEARER").items() if name != "sasl.password"}
    return {**kafka, "sasl.oauthbearer.token.endpoint.url": url}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_the_right_password_reads(stipule: Stipule, broker: Broker, contract: str, mechanism: str) -> None:
    assert_reads(stipule, contract, broker.sasl(mechanism))


def test_a_wrong_password_is_named_and_never_shown(stipule: Stipule, broker: Broker, contract: str) -> None:
    kafka = {**broker.sasl("SCRAM-SHA-512"), "sasl.password": WRONG}
    server = stipule.serve(contract, config={"kafka": {**kafka, "debug": "all"}, "source": {"stalled_after": "3s"}})
    checked = check(stipule, contract, kafka)
    assert checked.returncode == 2 and "Authentication failed" in checked.stderr
    server.wait_for_status("events", "source.readable", "breached", reason="Authentication failed")
    shown = [checked.stdout, checked.stderr, server.output(), server.metrics(), str(server.sql("SELECT * FROM slos"))]
    assert not [text for text in shown if WRONG in text or PASSWORD in text]


def test_mutual_tls(stipule: Stipule, broker: Broker, contract: str) -> None:
    files = broker.certificates
    kafka: dict[str, object] = {
        "bootstrap.servers": broker.tls_address,
        "security.protocol": "ssl",
        "ssl.ca.location": files.authority,
        "ssl.certificate.location": files.certificate,
        "ssl.key.location": files.key,
    }
    assert_reads(stipule, contract, kafka)
    checked = check(stipule, contract, {**kafka, "ssl.ca.location": Certificates(stipule.folder / "other").authority})
    assert checked.returncode == 2 and "certificate verify failed" in checked.stderr


def test_the_authorities_of_the_system_are_trusted(
    stipule: Stipule, broker: Broker, contract: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    kafka = {name: value for name, value in broker.sasl().items() if name != "ssl.ca.location"}
    folder = stipule.write("authorities/test.pem", broker.certificates.authority.read_text()).parent
    subprocess.run(["openssl", "rehash", folder], check=True)
    variables = {"SSL_CERT_FILE": broker.certificates.authority, "SSL_CERT_DIR": folder}
    for name in variables:
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
        assert_reads(stipule, contract, kafka)
        monkeypatch.delenv(name)

    # The system's own do not include the test's, so only the log can show that they were loaded.
    server = stipule.serve(contract, config={"kafka": {**kafka, "debug": "security"}})
    server.wait_for(lambda: "certificate verify failed" in server.output(), "the refusal")
    assert re.search(r"CA certificate location for kafka to ./etc/(ssl|pki)/", server.output()), server.output()


def test_a_token_from_a_file(stipule: Stipule, broker: Broker, contract: str) -> None:
    assert_reads(stipule, contract, oauth(broker, stipule.write("token", token(600) + "\r\n").as_uri()))
    checked = check(stipule, contract, oauth(broker, (stipule.folder / "absent").as_uri()))
    assert checked.returncode == 2 and "absent" in checked.stderr


def test_a_token_for_client_credentials_is_renewed(stipule: Stipule, broker: Broker, contract: str) -> None:
    with Sink({"access_token": token(600), "token_type": "Bearer", "expires_in": 4}) as issuer:
        kafka = {
            **oauth(broker, f"{issuer.url}/token"),
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": "stipule",
            "sasl.oauthbearer.client.secret": PASSWORD,
            "sasl.oauthbearer.scope": "kafka read",
        }
        server = stipule.serve(contract, config={"kafka": kafka})
        wait_until_equal(lambda: server.messages("events"), 3)
        asked = len(issuer.requests)
        server.wait_for(lambda: len(issuer.requests) > asked, "a new token")
    request = issuer.requests[0]
    assert request.headers["authorization"] == "Basic " + base64.b64encode(f"stipule:{PASSWORD}".encode()).decode()
    form = urllib.parse.parse_qs(request.body.decode())
    assert form == {"grant_type": ["client_credentials"], "scope": ["kafka read"]}
