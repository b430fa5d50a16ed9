"""Where the API server is and how to sign in, from the official client's loaders."""

import logging
import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_kube_config
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import KubeConfigLoader

from tephra_events.errors import InputError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Credentials:
    """The server's address, TLS settings and token, from a kubeconfig or the pod's service account.

    Loading and refreshing may run an exec plugin, so they block. Both raise InputError.
    """

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._origin = kubeconfig, context
        self._settings: Any = Configuration()
        self._settings.proxy = None  # only a kubeconfig's proxy-url counts
        files = kubeconfig or os.environ.get("KUBECONFIG")
        in_cluster = not (files or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        files = files or "~/.kube/config"
        self._place = "the pod's service account" if in_cluster else files
        with self._as_input_error():
            if in_cluster:
                self._load_in_cluster()
            else:
                self._load_files(files, context)
            self.server: str = self._settings.host
            parts = urlsplit(self.server)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
                raise InputError(f"{self._place}: the server must be written like https://HOST:PORT")
            self.address = parts.netloc
            self.server_name: str | None = self._settings.tls_server_name
            self.proxy: str | None = self._settings.proxy
            if self.proxy and (scheme := urlsplit(self.proxy).scheme).startswith("socks"):
                raise InputError(f"{self._place}: a {scheme} proxy-url is not supported; use an http or https proxy")
            self.tls = self._tls()
        self.authorization = self._header(self._settings.api_key.get("BearerToken"))

    def refresh(self) -> None:
        """Fetch a new token, if the loader knows this one to be near its end."""
        with self._as_input_error():
            self.authorization = self._header(self._settings.get_api_key_with_prefix("BearerToken"))

    def read_again(self) -> "Credentials":
        return Credentials(*self._origin)

    def _load_in_cluster(self) -> None:
        loader: Any = InClusterConfigLoader
        loader(str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt")).load_and_set(self._settings)

    def _load_files(self, files: str, context: str | None) -> None:
        paths = [path for file in files.split(os.pathsep) if file and (path := Path(file).expanduser()).exists()]
        if not paths:
            raise InputError(f"{files}: there is no such kubeconfig; give --kubeconfig FILE")
        self._settings.host = ""
        if len(paths) > 1:
            merge: Any = load_kube_config
            merge(files, context, self._settings, persist_config=False)
        else:
            loader: Any = KubeConfigLoader
            document = yaml.safe_load(paths[0].read_bytes())  # the client's own reading fails on UTF-16
            loader(document, context, config_base_path=str(paths[0].absolute().parent)).load_and_set(self._settings)

    def _header(self, value: str | None) -> str:
        header = " ".join((value or "").split())  # a token file often ends with a newline
        if not (header.isascii() and header.isprintable()):
            raise InputError(f"{self._place}: the token has a character that cannot be sent")
        return header

    def _tls(self) -> ssl.SSLContext:
        settings = self._settings
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' own authorities fail it, and kubectl accepts them
        if not settings.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file, password="")
        return tls

    @contextmanager
    def _as_input_error(self) -> Iterator[None]:
        """The loader only logs an exec plugin's failure, and would go on without a token."""
        logged = BufferingHandler(sys.maxsize)
        logging.root.addHandler(logged)
        try:
            yield
        except yaml.YAMLError as error:
            # The parser's own text quotes the line, which may hold a token.
            mark = getattr(error, "problem_mark", None)
            raise InputError(f"{self._place}: not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
        except (ConfigException, OSError) as error:
            raise InputError(f"{self._place}: {error}") from None
        except (ValueError, TypeError, AttributeError, KeyError):
            raise InputError(f"{self._place}: not a valid kubeconfig") from None
        finally:
            logging.root.removeHandler(logged)
        for record in logged.buffer:
            if record.name == "root" and record.levelno >= logging.ERROR and (text := record.getMessage()):
                raise InputError(f"{self._place}: the credential plugin failed: {text[:300]}")
