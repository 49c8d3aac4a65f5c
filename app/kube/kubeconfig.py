"""The `kubernetes` library's kubeconfig loader, made to treat exec plugins as client-go does.

Left alone, it logs a plugin's failure and goes on with no credentials, and looks for a relative command in
the working directory. Importing this takes a second.
"""

import base64
import math
import os
from datetime import datetime

from kubernetes.aio.client import Configuration
from kubernetes.aio.config import ConfigException, kube_config
from kubernetes.aio.config.exec_provider import ExecProvider

# Any of these takes precedence over a plugin.
_STATIC = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


async def load_kubeconfig(paths: str | None, into: Configuration) -> float:
    """Fill in a configuration. Returns when its credentials expire, by the wall clock."""
    merged = kube_config.KubeConfigMerger(paths or kube_config.KUBE_CONFIG_DEFAULT_LOCATION).config
    if merged is None:
        raise ConfigException("there is no such file")
    name = merged["contexts"].get_with_name(merged["current-context"])["context"].safe_get("user")
    entry = merged["users"].get_with_name(name, safe=True)
    expires_at = math.inf
    if entry and (user := entry["user"]).safe_get("exec"):
        if not any(map(user.safe_get, _STATIC)):
            expires_at = await _run_plugin(user)
        del user.value["exec"]
    await kube_config.KubeConfigLoader(merged, config_base_path=None).load_and_set(into)
    return expires_at


async def _run_plugin(user: kube_config.ConfigNode) -> float:
    """Writes the plugin's answer into `user`, as if the kubeconfig had held it. Returns its expiry."""
    plugin = user["exec"]
    if os.sep in plugin["command"]:  # a bare name is looked up on PATH
        plugin.value["command"] = os.path.join(os.path.dirname(user.path) or os.curdir, plugin["command"])
    status = await ExecProvider(plugin).run() or {}
    token, certificate, key = map(status.get, ("token", "clientCertificateData", "clientKeyData"))
    if bool(certificate) != bool(key) or not (token or key):
        raise ConfigException("exec: the plugin must give a token, or a certificate with its key")
    if token:
        user.value["token"] = token
    if certificate and key:
        user.value["client-certificate-data"] = base64.b64encode(certificate.encode())
        user.value["client-key-data"] = base64.b64encode(key.encode())
    expiry = status.get("expirationTimestamp")
    return datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
