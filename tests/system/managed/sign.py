"""Signs with AWS's own libraries at a given time. Each line of input is a request as JSON, and gets a line of output."""

import json
import sys
from datetime import datetime
from typing import Any
from unittest.mock import patch

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import CredentialProvider, Credentials


class Given(CredentialProvider):  # type: ignore[misc]
    def __init__(self, credentials: Any) -> None:
        self.credentials = credentials

    def load(self) -> Any:
        return self.credentials


def sign(asked: dict[str, Any]) -> object:
    """Glue's authorization if there is a body, and else MSK's token."""
    credentials = Credentials(*asked["keys"])
    if "body" not in asked:
        return MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(asked["region"], Given(credentials))[
            0
        ]
    request = AWSRequest("POST", asked["url"], asked["headers"], asked["body"])
    SigV4Auth(credentials, "glue", asked["region"]).add_auth(request)
    return request.headers["Authorization"]


for line in sys.stdin:
    asked = json.loads(line)
    with patch("botocore.auth.get_current_datetime", return_value=datetime.fromisoformat(asked["time"])):
        print(sign(asked), flush=True)
