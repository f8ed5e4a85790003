"""The two signatures by which the receiver of a webhook knows its sender."""

import base64
import hmac

ENCODED_PREFIX = "whsec_"


def mako_signature(secret: str, body: bytes) -> str:
    """The header `x-mako-signature`. Its key is the secret as it is written."""
    return f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"


def standard_signature(secret: str, message_id: str, sent_secs: int, body: bytes) -> str:
    """The header `webhook-signature` of Standard Webhooks."""
    signed = f"{message_id}.{sent_secs}.".encode() + body
    return f"v1,{base64.b64encode(hmac.digest(standard_key(secret), signed, 'sha256')).decode()}"


def standard_key(secret: str) -> bytes:
    """Raises `ValueError` if the secret claims to be encoded, but is not."""
    if not secret.startswith(ENCODED_PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(ENCODED_PREFIX).rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError(f"must continue in base64 after {ENCODED_PREFIX}")
    return key
