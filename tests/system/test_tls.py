"""HTTP over TLS, with certificates from OpenSSL and OpenSSL as the client."""

import shutil
import socket
import ssl
from contextlib import ExitStack

import pytest

from harness import Certificates, Stipule


def test_a_private_authority_is_trusted_only_when_named(stipule: Stipule) -> None:
    certificates = Certificates(stipule.folder / "tls")
    server = stipule.serve_alone(certificates=certificates)
    query = ["sql", "SELECT 7 AS n", "--format", "csv", "--url", server.url]
    host, port = server.address.split(":")
    with ExitStack() as stalled:
        for _ in range(20):
            stalled.enter_context(socket.create_connection((host, int(port)))).sendall(b"\x16\x03")
        assert stipule.run(*query, "--ca-file", certificates.authority).stdout == "n\n7\n"
    refused = stipule.run(*query)
    assert refused.returncode == 2 and "--ca-file" in refused.stderr


def test_a_renewed_certificate_is_used_without_a_restart(stipule: Stipule) -> None:
    first, second = Certificates(stipule.folder / "first"), Certificates(stipule.folder / "second")
    host, port = stipule.serve_alone(certificates=first).address.split(":")

    def served() -> str:
        return ssl.get_server_certificate((host, int(port)))

    before = served()
    shutil.copy(second.certificate, first.certificate)
    assert served() == before, "half a renewal leaves the last pair in use"
    shutil.copy(second.key, first.key)
    assert served() == second.certificate.read_text() != before


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        ("a/key.pem", "a/key.pem", "holds no certificate"),
        ("a/certificate.pem", "a/certificate.pem", "holds no unencrypted private key"),
        ("a/certificate.pem", "b/key.pem", "is not the key of"),
        ("a/certificate.pem", "missing.pem", "cannot read"),
    ],
)
def test_files_that_cannot_be_used_are_named(stipule: Stipule, certificate: str, key: str, message: str) -> None:
    for name in "ab":
        Certificates(stipule.folder / name)
    config = stipule.config({"tls": {"certificate": certificate, "key": key}})
    refused = stipule.run("serve", "missing.yaml", "--config", config)
    assert refused.returncode == 2 and message in refused.stderr
