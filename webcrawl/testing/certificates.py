"""A throwaway certificate authority for simulated HTTPS sites."""

from __future__ import annotations

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name("webcrawl test authority")
        signs_certificates = x509.KeyUsage(
            digital_signature=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        is_authority = x509.BasicConstraints(ca=True, path_length=0)
        root = self._sign(self._name, self._key, [is_authority, signs_certificates])
        self.certificate = folder / "authority.pem"
        self.certificate.write_bytes(root.public_bytes(_PEM))

    def issue(self, address: str) -> Path:
        """A file with a key and a certificate that is valid for `address` and for localhost."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ip_address(address)), x509.DNSName("localhost")]
        leaf = self._sign(_name(address), key, [x509.SubjectAlternativeName(names)])
        secret = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        path = self._folder / f"{leaf.serial_number:x}.pem"
        path.write_bytes(secret + leaf.public_bytes(_PEM))
        return path

    def server_context(self, address: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(address))
        return context

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, uses: list[x509.ExtensionType]
    ) -> x509.Certificate:
        now = datetime.now(UTC)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=30))
            .add_extension(issuer, critical=False)
            .add_extension(own, critical=False)
        )
        for extension in uses:  # only the authority's own are critical
            builder = builder.add_extension(extension, critical=key is self._key)
        return builder.sign(self._key, hashes.SHA256())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
