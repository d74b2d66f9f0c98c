"""A site's or an admin's kit: whom it names, and whether it can reach its server."""

import json
import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from nvflare.fuel.f3.cellnet.identity import get_cert_common_name

from fedcc.errors import FedccError

SITES_FILE = Path("local", "sites.json")
"""In an admin's kit: the names of the federation's sites."""
SITE_STARTUP = Path("startup", "fed_client.json")
ADMIN_STARTUP = Path("startup", "fed_admin.json")
CONNECT_SECONDS = 10


class ServerAwayError(FedccError):
    """The server does not answer now, but may later."""


@dataclass(frozen=True)
class Kit:
    path: Path
    host: str
    port: int
    server_identities: tuple[str, ...]
    """The names that FLARE requires the common name of the server's certificate to equal."""

    @classmethod
    def of_site(cls, path: Path) -> Self:
        try:
            server = json.loads((path / SITE_STARTUP).read_bytes())["servers"][0]
            host, _, port = server["service"]["target"].rpartition(":")
            # FLARE checks `auth_identity` when it connects, and `identity` when it registers.
            identity = server.get("identity") or host
            return cls(path.resolve(), host, int(port), (identity, server.get("auth_identity", identity)))
        except (ValueError, LookupError, TypeError) as error:
            raise FedccError(f"{path / SITE_STARTUP} is damaged ({error!r}); copy the kit again") from None

    def _startup(self, name: str) -> Path:
        return self.path / "startup" / name

    def valid_until(self) -> datetime:
        """When the kit's certificate, or the authority's, expires. Raises unless both are valid now."""
        try:
            files = (self._startup("client.crt"), self._startup("rootCA.pem"))
            certificates = [x509.load_pem_x509_certificate(file.read_bytes()) for file in files]
        except (OSError, ValueError) as error:
            raise FedccError(f"{self.path}: the kit's certificates are damaged ({error}); copy it again") from None
        start = max(certificate.not_valid_before_utc for certificate in certificates)
        end = min(certificate.not_valid_after_utc for certificate in certificates)
        if datetime.now(UTC) < start:
            raise FedccError(f"the kit is valid only from {start:%Y-%m-%d %H:%M} UTC; correct this machine's clock")
        if datetime.now(UTC) > end:
            raise FedccError(f"the kit's certificate expired on {end:%Y-%m-%d}; the coordinator must renew the kits")
        return end

    def verify_server(self) -> None:
        """One TLS handshake, which shows that the port is open and that the server is the one that the kit names."""
        address = f"{self.host}:{self.port}"
        try:
            context = ssl.create_default_context(cafile=self._startup("rootCA.pem"))
            context.load_cert_chain(self._startup("client.crt"), self._startup("client.key"))
        except OSError as error:
            raise FedccError(f"{self.path}: the kit's keys cannot be read ({error}); check their owner") from None
        context.check_hostname = False  # as in FLARE, which compares the common name instead
        try:
            with context.wrap_socket(socket.create_connection((self.host, self.port), CONNECT_SECONDS)) as connection:
                certificate = x509.load_der_x509_certificate(connection.getpeercert(binary_form=True) or b"")
        except ssl.SSLCertVerificationError as error:
            raise FedccError(
                f"the certificate of {address} is not one that this kit trusts ({error.verify_message}); "
                "use kits of the same provisioning, and let no proxy open the connection"
            ) from None
        except OSError as error:
            raise ServerAwayError(
                f"cannot reach the server at {address} ({error.strerror or error}); "
                "check that it runs, and that the firewall lets this port through"
            ) from None
        common_name = get_cert_common_name(certificate)
        if mismatched := [identity for identity in self.server_identities if identity != common_name]:
            raise FedccError(
                f"the server at {address} is {common_name!r}, but the kit expects the identity {mismatched[0]!r}; "
                f"correct the address or the identity in {self.path / 'startup'}/fed_*.json, or copy the kit again"
            )


@dataclass(frozen=True)
class AdminKit(Kit):
    user: str
    sites: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        kit = path.resolve().parent if path.resolve().name == "startup" else path.resolve()
        if not (kit / ADMIN_STARTUP).is_file():
            raise FedccError(f"{path} is no admin's kit: it has no {ADMIN_STARTUP}. Name the folder of an admin")
        if not (kit / SITES_FILE).is_file():
            raise FedccError(f"{path} has no {SITES_FILE}; make the kits with `fedcc provision`")
        admin = json.loads((kit / ADMIN_STARTUP).read_bytes())["admin"]
        sites = json.loads((kit / SITES_FILE).read_bytes())
        return cls(kit, admin["host"], admin["port"], (admin["server_identity"],), admin["username"], sites)
