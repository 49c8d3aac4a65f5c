"""Keeps the admission listener's certificate current, from mounted files or from a Secret of Usher's own.

Loading a certificate into a live `SSLContext` affects new connections only, so a renewal drops no request.
"""

import asyncio
import base64
import logging
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from app.kube import self_signed
from app.kube.client import ApiError, Json, Pool

log = logging.getLogger(__name__)

FILE_SECONDS = 2.0
SECRET_SECONDS = 10.0
_RETRY_SECONDS = 1.0

ADMISSION_GROUP = "admissionregistration.k8s.io"
WEBHOOK_CONFIGURATIONS = ("mutatingwebhookconfigurations", "validatingwebhookconfigurations")
_SECRET_KEYS = (("tls.crt", "tls.key"), ("previous.crt", "previous.key"))


class CertificateError(Exception):
    pass


class ServedCertificate:
    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.problem = "there is no certificate yet"  # empty while all is well
        self._pem = b""

    def load(self, certificate: bytes, key: bytes) -> None:
        """Raises OSError, and then keeps what it had."""
        pem = certificate + b"\n" + key
        if pem != self._pem:
            with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys from files only
                file.write(pem)
                file.flush()
                # A failed load can leave a context with half a pair, so a spare one goes first.
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                    context.load_cert_chain(file.name, password="")
            self._pem = pem
            log.info("loaded the admission certificate")

    def complain(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("cannot update the admission certificate", extra={"problem": problem})
        self.problem = problem


class MountedCertificate:
    """`tls.crt` and `tls.key` in a directory. Whoever renews them also keeps the `caBundle`."""

    def __init__(self, served: ServedCertificate, directory: Path) -> None:
        self._served = served
        self._directory = directory
        self.refresh()

    def refresh(self) -> None:
        try:
            self._served.load(*((self._directory / name).read_bytes() for name in ("tls.crt", "tls.key")))
        except OSError as error:
            raise CertificateError(f"cannot use tls.crt and tls.key in {self._directory}: {error}") from error
        self._served.problem = ""

    async def run(self) -> None:
        while True:
            await asyncio.sleep(FILE_SECONDS)
            try:
                self.refresh()
            except CertificateError as error:
                self._served.complain(str(error))


class SelfMadeCertificate:
    """Kept in the Secret `name`, and trusted by the two webhook configurations of that name.

    It names `service` and every host that those configurations call.
    Every replica does all of this. Writes carry the version that was read, so only one renewal wins.
    """

    def __init__(
        self, served: ServedCertificate, pool: Pool, namespace: str, name: str, service: str
    ) -> None:
        self._served = served
        self._pool = pool
        self._name = name
        self._secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self._service = f"{service}.{namespace}.svc"

    async def run(self) -> None:
        while True:
            try:
                await self.refresh(datetime.now(UTC))
            except (ApiError, OSError) as error:
                self._served.complain(str(error))
            await asyncio.sleep(_RETRY_SECONDS if self._served.problem else SECRET_SECONDS)

    async def refresh(self, now: datetime) -> None:
        # Read before the Secret: a bundle from an outdated Secret then fails on the configuration's version.
        paths = [f"/apis/{ADMISSION_GROUP}/v1/{kind}/{self._name}" for kind in WEBHOOK_CONFIGURATIONS]
        configurations = {path: found for path in paths if (found := await self._find(path))}
        hooks = [hook for found in configurations.values() for hook in found.get("webhooks", ())]
        hosts = {self._service, *(_host(hook["clientConfig"]) for hook in hooks)}

        secret = await self._find(f"{self._secrets}/{self._name}")
        stored = _read_pairs(secret)
        pairs = self_signed.renewed(stored, hosts, now)
        if pairs != stored:
            await self._store(secret, pairs)
        pair = self_signed.to_serve(pairs, hosts, now)
        self._served.load(pair.certificate_pem, pair.key_pem)

        bundle = _encode(b"".join(pair.certificate_pem for pair in pairs))
        for path, configuration in configurations.items():
            await self._publish(path, configuration, bundle)
        self._served.problem = ""

    async def _find(self, path: str) -> Json:
        try:
            return await self._pool.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return {}

    async def _store(self, secret: Json, pairs: list[self_signed.Pair]) -> None:
        data: dict[str, str] = {}
        for (certificate, key), pair in zip(_SECRET_KEYS, pairs, strict=False):
            data |= {certificate: _encode(pair.certificate_pem), key: _encode(pair.key_pem)}
        if secret:
            await self._pool.send("PUT", f"{self._secrets}/{self._name}", {**secret, "data": data})
        else:
            await self._pool.send("POST", self._secrets, {"metadata": {"name": self._name}, "data": data})

    async def _publish(self, path: str, configuration: Json, bundle: str) -> None:
        outdated = [
            {"name": hook["name"], "clientConfig": {"caBundle": bundle}}
            for hook in configuration.get("webhooks", ())
            if hook["clientConfig"].get("caBundle") != bundle
        ]
        if outdated:
            # A strategic merge reorders what it patches unless told the order, and the order matters here.
            order = [{"name": hook["name"]} for hook in configuration["webhooks"]]
            version = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "webhooks": outdated, "$setElementOrder/webhooks": order}
            await self._pool.send("PATCH", path, patch)


def _host(client_config: Json) -> str:
    if service := client_config.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(client_config["url"]).hostname)


def _read_pairs(secret: Json) -> list[self_signed.Pair]:
    data = {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
    pairs = (self_signed.read_pair(data.get(cert, b""), data.get(key, b"")) for cert, key in _SECRET_KEYS)
    return [pair for pair in pairs if pair]


def _encode(pem: bytes) -> str:
    return base64.b64encode(pem).decode()
