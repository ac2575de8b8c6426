"""The configs in docs/managed-kafka.md, with every address and secret replaced by a local one."""

import re
from typing import Any
from urllib.parse import urlsplit

import yaml

from .broker import PASSWORD, USER, Broker
from .workload import REPOSITORY


def example(heading: str, broker: Broker, registry: str = "", issuer: str = "") -> dict[str, Any]:
    """The example under that heading, for this broker and the URLs of a registry and an issuer of tokens."""
    section = (REPOSITORY / "docs/managed-kafka.md").read_text().split(f"\n## {heading}\n")[1]
    text = section.split("```yaml\n")[1].split("```")[0]
    text = re.sub(r"\$\{\w+_(USER|ID)\}", USER, text)
    text = re.sub(r"\$\{\w+\}", PASSWORD, text)

    def local(found: re.Match[str]) -> str:
        base = registry if found[1] == " url" else issuer
        assert base, f"the example needs a server in place of {found[2]}"
        return f"{found[1]}: {base}{urlsplit(found[2]).path}"

    config: dict[str, Any] = yaml.safe_load(re.sub(r"([ ._]url): (https://\S+)", local, text))
    kafka = config.setdefault("kafka", {})
    files = broker.certificates
    addresses = {"SASL_SSL": broker.sasl_address, "SSL": broker.tls_address, None: broker.address}
    kafka["bootstrap.servers"] = addresses[kafka.get("security.protocol")]
    kafka["ssl.ca.location"] = files.authority
    if "ssl.key.location" in kafka:
        kafka |= {"ssl.certificate.location": files.certificate, "ssl.key.location": files.key}
    return config
