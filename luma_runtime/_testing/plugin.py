"""The `luma_trace` fixture. pytest loads this in every project, so it imports nothing of ours."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from luma_runtime._testing.capture import TraceCapture

_CAPTURE = pytest.StashKey["TraceCapture"]()


@pytest.fixture
def luma_trace(request: pytest.FixtureRequest) -> Iterator["TraceCapture"]:
    """A fresh, started runtime, with the events of every runtime that is open during the test."""
    from luma_runtime._testing.capture import capturing

    with capturing() as capture:
        request.node.stash[_CAPTURE] = capture
        yield capture
    _fail_on_swallowed(capture)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if (capture := item.stash.get(_CAPTURE, None)) is not None:
        _fail_on_swallowed(capture)


def _fail_on_swallowed(capture: "TraceCapture") -> None:
    if swallowed := capture._take_swallowed():
        pytest.fail("luma_runtime swallowed an error:\n" + "\n".join(swallowed), pytrace=False)
