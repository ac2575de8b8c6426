"""A throwaway certificate authority, and one certificate from it that serves as a server's and as a client's."""

import subprocess
from pathlib import Path

_NEW_KEY = ["openssl", "req", "-x509", "-days", "2", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]


class Certificates:
    """PEM files in `folder`, for 127.0.0.1 and localhost."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.authority = folder / "authority.pem"
        self.certificate = folder / "certificate.pem"
        self.key = folder / "key.pem"
        authority_key = folder / "authority-key.pem"
        _make("-subj", "/CN=test authority", "-keyout", authority_key, "-out", self.authority)
        _make(
            *("-subj", "/CN=localhost", "-keyout", self.key, "-out", self.certificate),
            *("-CA", self.authority, "-CAkey", authority_key),
            *("-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
        )


def _make(*arguments: str | Path) -> None:
    subprocess.run([*_NEW_KEY, *arguments], check=True, capture_output=True)
