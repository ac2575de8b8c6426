"""The examples of docs/managed-kafka.md that the shared broker can serve. The others are in managed/."""

import base64
import json
import time
import urllib.parse

import pytest

from harness import PASSWORD, USER, Request, wait_until_equal
from harness.confluent import StrictRegistry, framed, record
from harness.examples import example
from harness.http import Loopback

BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class Issuer(Loopback):
    """Gives unsigned tokens, which the broker takes, and knows when each expires."""

    def __init__(self, seconds=600):
        super().__init__()
        self.seconds, self.expiries, self.scopes = seconds, {}, set()

    def answer(self, request):
        if request.headers["authorization"] != BASIC:
            return 401, {"error": "invalid_client"}
        self.scopes.update(urllib.parse.parse_qs(request.body.decode()).get("scope", []))
        now = time.time()
        parts = {"alg": "none"}, {"sub": USER, "iat": now - 10, "exp": now + 600}
        token = "".join(base64.urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=") + "." for it in parts)
        self.expiries[f"Bearer {token}"] = now + self.seconds
        return 200, {"access_token": token, "expires_in": self.seconds}

    def has_issued(self, request: Request):
        return time.time() < self.expiries.get(request.headers.get("authorization"), 0)


@pytest.fixture
def registry():
    with StrictRegistry() as registry:
        yield registry


@pytest.fixture
def topic(broker):
    return broker.create_topic()


@pytest.fixture
def contract(stipule, topic):
    return stipule.write("a.yaml", f"name: a\nsource: {{topic: {topic}}}\nschema: [{{name: n, type: bigint}}]")


def assert_reads_one(stipule, contract, config):
    done = stipule.run("check", contract, "--config", stipule.config(config))
    assert done.returncode == 0 and "ok, 1 message," in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("heading", ["Amazon MSK with SCRAM", "Azure Event Hubs", "Azure Event Hubs with Entra ID"])
def test_a_broker_alone(stipule, broker, topic, contract, heading):
    broker.produce(topic, ['{"n": 1}'])
    with Issuer() as issuer:
        assert_reads_one(stipule, contract, example(heading, broker, issuer=issuer.url))


@pytest.mark.parametrize("heading", ["Confluent Cloud with API keys", "Redpanda", "Aiven and Karapace"])
def test_a_broker_and_a_registry_with_a_password(stipule, broker, registry, topic, contract, heading):
    broker.produce(topic, [framed(registry.add(f"{topic}-value", record("n")), b"\x02")])
    registry.accepts = lambda request: request.headers.get("authorization") == BASIC
    assert_reads_one(stipule, contract, example(heading, broker, registry.url))


def test_confluent_clouds_registry_gets_a_fresh_token_and_its_ids(stipule, broker, registry, topic, contract):
    with Issuer(seconds=3) as issuer:
        config = example("Confluent Cloud with OAuth", broker, registry.url, issuer.url)
        registry.accepts = issuer.has_issued
        server = stipule.serve(contract, config=config)
        for count, fields in enumerate([["n"], ["n", "m"]], 1):
            schema_id = registry.add(f"{topic}-value", record(*fields))
            broker.produce(topic, [framed(schema_id, b"\x02" * count)])
            wait_until_equal(lambda: server.messages("a"), count)
            server.wait_for(lambda: not issuer.has_issued(registry.requests[0]), "the first token to expire")
        config["registry"]["oauth"]["client_secret"] = "hunter2"
        refused = stipule.run("check", contract, "--config", stipule.config(config))
    assert refused.returncode == 2 and "invalid_client" in refused.stderr and "hunter2" not in refused.stderr
    assert issuer.scopes == {"kafka", "schema_registry"} and server.violations("a") == {}
    assert len({request.headers["authorization"] for request in registry.requests}) == 2
    for request in registry.requests:
        assert request.headers["target-sr-cluster"] == "lsrc-abc123"
        assert request.headers["confluent-identity-pool-id"] == "pool-xyz"


def test_apicurio_3_with_oauth_and_protobuf_in_headers(stipule, broker, topic, contract):
    class Apicurio3(Loopback):
        """Its one schema is a file whose second message is `Order`."""

        def answer(self, request):
            assert request.path.startswith("/apis/registry/v3/ids/contentIds/7")
            if not issuer.has_issued(request):
                return 401, {}
            proto = b'syntax = "proto3"; message Other { string n = 1; } message Order { int64 n = 1; }'
            return 200, [] if request.path.endswith("/references") else proto

    headers = [("apicurio.value.contentId", (7).to_bytes(8)), ("apicurio.protobuf.type", b"Order")]
    broker.produce(topic, [b"\x07\x0a\x05Order\x08\x03"], headers=headers)
    with Issuer() as issuer, Apicurio3() as registry:
        assert_reads_one(stipule, contract, example("Apicurio", broker, registry.url, issuer.url))


def test_a_build_without_kerberos_says_how_to_get_it(stipule, broker, contract):
    done = stipule.run("check", contract, "--config", stipule.config(example("Kerberos", broker)))
    assert done.returncode == 2 and "--features kerberos" in done.stderr
