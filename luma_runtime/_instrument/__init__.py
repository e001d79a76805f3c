"""Watching the requests of httpx and httpx2 clients, and of the SDKs built on them."""
