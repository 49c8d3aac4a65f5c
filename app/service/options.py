"""What `usher serve` was asked to do."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from app.model.names import ADMISSION_NAME
from app.web.http.listener import Address


class StartupError(Exception):
    """A fault that the operator must mend. Its text is the whole message."""


@dataclass(frozen=True, slots=True)
class Options:
    kubeconfig: Path | None
    queues: Path | None  # None: the ConfigMaps
    scheduler_names: tuple[str, ...]
    namespace: str  # Usher's own
    identity: str
    lease: tuple[str, str] | None  # its namespace and name
    extender_address: Address
    extender_tls: ssl.SSLContext | None
    api_address: Address
    api_tls: ssl.SSLContext | None
    api_auth: bool
    admission_address: Address | None = None  # None: no admission webhook
    admission_cert_dir: Path | None = None  # None: a self-made certificate
    admission_name: str = ADMISSION_NAME  # of the Secret and of both webhook configurations
    own_pods_only: bool = False
    api_cert: Path | None = None
