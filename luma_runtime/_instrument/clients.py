"""`instrument`: finding the httpx client inside an SDK's, and putting our transport around its own.

A client asks its `_transport_for_url` for the transport of each request. Wrapping the answer
keeps whatever proxies, mounts and TLS settings the client has.
"""

import sys
import weakref
from collections.abc import Iterator
from typing import Any, TypeVar

from luma_runtime._instrument.transport import TracingTransport
from luma_runtime._providers.prices import load_catalogue
from luma_runtime._redaction.redactor import learn_key
from luma_runtime._values.errors import SettingError

_Client = TypeVar("_Client")

PACKAGES = ("httpx", "httpx2")
# Where SDKs keep the next object on the way to their HTTP client.
_INNER = ("_client", "_api_client", "_httpx_client", "_async_httpx_client")
_KEYS = ("api_key", "auth_token", "admin_api_key", "_azure_ad_token")


def instrument(client: _Client, /) -> _Client:
    """Record the requests of an httpx or httpx2 client, or of an SDK client built on one.

    Requests to models are `llm` events, and budgets apply to them. Others are `http` events.
    Returns the same object. A second call changes nothing.
    """
    found = list(_http_clients(client, depth=3))
    if not found:
        raise SettingError(
            f"{type(client).__name__} is not built on an httpx or httpx2 client;"
            " record its calls with luma_runtime.llm()"
        )
    for http_client, package in found:
        if "_transport_for_url" not in vars(http_client):
            http_client._transport_for_url = _ClientHook(http_client, package)
    load_catalogue()
    return client


class _ClientHook:
    def __init__(self, client: Any, package: Any) -> None:
        self._client = weakref.ref(client)  # SDKs close a client when its last reference goes
        self._package = package

    def __call__(self, url: Any) -> TracingTransport:
        client: Any = self._client()
        return TracingTransport(type(client)._transport_for_url(client, url), self._package)


def _http_clients(client: Any, depth: int) -> Iterator[tuple[Any, Any]]:
    for name in PACKAGES:
        package = sys.modules.get(name)
        if package and isinstance(client, package.Client | package.AsyncClient):
            yield client, package
            return
    attributes = getattr(client, "__dict__", {})
    for name in _KEYS:
        if isinstance(key := attributes.get(name), str):
            learn_key(key)
    if depth:
        for name in _INNER:
            yield from _http_clients(attributes.get(name), depth - 1)
