"""Where the API server is and how to prove who we are. The `kubernetes` library does the finding."""

import math
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import getproxies

_NEVER_PROXIED = "localhost,127.0.0.0/8,::1"


class CredentialsError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    authorization: str = field(default="", repr=False)
    tls: ssl.SSLContext | bool = True
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)  # it may hold a password
    expires_at: float = math.inf  # by the wall clock


async def load_credentials(kubeconfig: Path | None) -> Credentials:
    """Read the given kubeconfig, else the pod's service account, else the usual kubeconfig.

    Every call reads the files and runs any exec plugin afresh, which is how rotation is picked up.
    """
    from kubernetes.aio import client, config  # takes a second

    from app.kube.kubeconfig import load_kubeconfig

    if kubeconfig is not None and not kubeconfig.exists():  # noqa: ASYNC240 (the library reads it in line too)
        raise CredentialsError(f"the kubeconfig {kubeconfig} does not exist")
    found, expires_at = client.Configuration(), math.inf
    in_cluster = kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ
    try:
        if in_cluster:
            config.load_incluster_config(client_configuration=found, try_refresh_token=False)
        else:
            expires_at = await load_kubeconfig(str(kubeconfig) if kubeconfig else None, found)
        proxy = _proxy(found.host, found.proxy)
        tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go, and so kubectl, accepts older cluster CAs
        if found.cert_file:
            tls.load_cert_chain(found.cert_file, found.key_file)
    except Exception as error:  # the library lets YAML, type and OS errors through
        source = "the service account" if in_cluster else kubeconfig or "the default kubeconfig"
        # A YAML error goes on to quote the file, which holds secrets.
        cause = str(error).partition("\n")[0]
        raise CredentialsError(f"cannot load credentials from {source}: {cause}") from error
    if not found.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    authorization = found.api_key.get("BearerToken", "").strip()
    return Credentials(found.host, authorization, tls, found.tls_server_name, proxy, expires_at)


def _proxy(server: str, proxy_url: str | None) -> str | None:
    """As in client-go: the cluster's `proxy-url`, else the environment's unless `NO_PROXY` spares the server.

    The library's rule for `NO_PROXY` knows CIDR ranges, which clusters use and aiohttp's own rule lacks.
    """
    from kubernetes.client.rest import should_bypass_proxies

    environment = getproxies()
    spared = f"{_NEVER_PROXIED},{environment.get('no', '')}".replace("*.", ".")
    if not proxy_url and not should_bypass_proxies(server, spared):
        proxy_url = environment.get(server.partition("://")[0])
    if not proxy_url:
        return None
    scheme = proxy_url.partition("://")[0] if "://" in proxy_url else ""
    if scheme not in ("", "http", "https"):
        raise ValueError(f"the proxy must be http or https, not {scheme}")
    return proxy_url if scheme else f"http://{proxy_url}"
