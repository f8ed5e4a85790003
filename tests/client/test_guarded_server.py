"""The client against a server that demands TLS, or limits its rate."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from edmd_client import Client, RateLimited, RetryPolicy, Unavailable
from tests.client.readings import readings

NO_RETRIES = RetryPolicy(max_attempts=1)


@pytest.fixture
def tls(tmp_path):
    """The `[tls]` section for a self-signed certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=edmd")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    cert_file, key_file = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert_file.write_bytes(certificate.public_bytes(Encoding.PEM))
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return {"cert_file": cert_file, "key_file": key_file}


def test_only_a_trusted_certificate_is_accepted(start_server, tls):
    server = start_server(tls=tls)

    with Client(server.url, server.token, ca_file=tls["cert_file"]) as client:
        assert client.put(readings()).inserted == 192
    with Client(server.url, server.token, retry=NO_RETRIES) as client, pytest.raises(Unavailable):
        client.get()


def test_a_rate_limit_is_waited_out(start_server):
    server = start_server(rate_limit={"requests_per_second": 1, "burst": 1})

    with (
        Client(server.url, server.token, retry=NO_RETRIES) as client,
        pytest.raises(RateLimited) as refusal,
    ):
        any(client.get() for _ in range(100))
    assert refusal.value.retry_after_secs > 0

    # With next to no back-off of its own, the client can succeed only by heeding the server.
    with Client(server.url, server.token, retry=RetryPolicy(3, first_wait_secs=0.001)) as client:
        assert client.put(readings()).inserted == 192
