"""The Kerberos example of docs/managed-kafka.md, against real Kafka and MIT's KDC. Run it with tests/kerberos/run."""

import socket
import subprocess

import pytest

from harness import Broker, Process, free_port, wait_until_equal
from harness.examples import example

REALM = "EXAMPLE.ORG"
# Nothing is looked up in DNS, and the KDC listens on loopback alone.
CONFIG = """
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {folder}/database
    key_stash_file = {folder}/stash
}}
"""


class Kdc(Process):
    """Its folder has `krb5.conf`, and a keytab for each of `kafka` and `stipule`."""

    def __init__(self, folder, environment):
        self.folder, self.port = folder, free_port()
        (folder / "krb5.conf").write_text(CONFIG.format(realm=REALM, port=self.port, folder=folder))
        for name in "KRB5_CONFIG", "KRB5_KDC_PROFILE":
            environment.setenv(name, str(folder / "krb5.conf"))
        subprocess.run(["kdb5_util", "create", "-s", "-P", "master"], check=True, capture_output=True)
        for name, principal in ("kafka", "kafka/127.0.0.1"), ("stipule", "stipule"):
            for command in ["addprinc", "-randkey"], ["ktadd", "-k", folder / f"{name}.keytab"]:
                subprocess.run(["kadmin.local", *command, principal], check=True, capture_output=True)
        super().__init__(["krb5kdc", "-n"], folder / "kdc.log")

    def answers(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with pytest.MonkeyPatch.context() as environment, Kdc(tmp_path_factory.mktemp("kdc"), environment) as kdc:
        yield kdc


@pytest.fixture(scope="module")
def broker(kdc, tmp_path_factory):
    keys = f'useKeyTab=true storeKey=true keyTab="{kdc.folder}/kafka.keytab" principal="kafka/127.0.0.1@{REALM}"'
    overrides = {
        "sasl.enabled.mechanisms": "GSSAPI",
        "sasl.kerberos.service.name": "kafka",
        "listener.name.sasl_ssl.gssapi.sasl.jaas.config": f"com.sun.security.auth.module.Krb5LoginModule required {keys};",
    }
    options = [f"-Djava.security.krb5.conf={kdc.folder}/krb5.conf"]
    with Broker(tmp_path_factory.mktemp("kafka"), overrides=overrides, java_options=options) as broker:
        yield broker


@pytest.fixture
def config(kdc, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/tickets")
    config = example("Kerberos", broker)
    config["kafka"]["sasl.kerberos.keytab"] = kdc.folder / "stipule.keytab"
    return config


@pytest.fixture
def topic(broker):
    topic = broker.create_topic_with_targets()
    broker.produce(topic, ['{"n": 1}', '{"n": "x"}'])
    return topic


@pytest.fixture
def contract(stipule, topic):
    enforced = f"mode: enforce\nquarantine: {{valid: {topic}.valid, invalid: {topic}.invalid}}"
    return stipule.write("a.yaml", f"name: {topic}\n{enforced}\nschema: [{{name: n, type: int}}]")


def test_a_keytab_reads_and_forwards(stipule, broker, config, topic, contract):
    done = stipule.run("check", contract, "--config", stipule.config(config))
    assert done.returncode == 1 and "2 messages, 1 invalid" in done.stdout, done.stderr
    stipule.serve(contract, config=config)
    wait_until_equal(lambda: [len(broker.read(f"{topic}.{target}")) for target in ["valid", "invalid"]], [1, 1])


def test_a_principal_that_the_keytab_lacks_cannot_read(stipule, config, contract):
    config["kafka"]["sasl.kerberos.principal"] = f"stranger@{REALM}"
    done = stipule.run("check", contract, "--config", stipule.config(config))
    assert done.returncode == 2 and "stranger" in done.stderr, done.stderr
