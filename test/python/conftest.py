"""Fixtures for all tests, which refuse to run unless the SDK would talk to a server on this machine."""

import contextlib
import os
import re
import time

import pytest
from e2b import AsyncSandbox, Sandbox


def pytest_configure():
    for name in ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL", "E2B_DOMAIN"]:
        if not re.fullmatch(r"(https?://)?(127\.0\.0\.1|(hutch\.)?localhost|\[::1\])(:\d+)?", os.environ.get(name, "")):
            raise pytest.UsageError(f"{name} must point at loopback: run this through make e2e")


@pytest.fixture
def create_sandbox():
    """Creates sandboxes that are killed when the test ends. `sdk` is another Sandbox class."""
    with contextlib.ExitStack() as stack:
        yield lambda sdk=Sandbox, **options: stack.enter_context(sdk.create(**{"timeout": 600, **options}))


@pytest.fixture
async def create_async_sandbox():
    async with contextlib.AsyncExitStack() as stack:

        async def create(sdk=AsyncSandbox, **options):
            return await stack.enter_async_context(await sdk.create(**{"timeout": 600, **options}))

        yield create


@pytest.fixture
def sandbox(create_sandbox):
    return create_sandbox()


@pytest.fixture
async def async_sandbox(create_async_sandbox):
    return await create_async_sandbox()


@pytest.fixture
def eventually():
    """Calls `check` until it returns something true, and returns that."""

    def wait(check, limit=120):
        deadline = time.monotonic() + limit
        while not (result := check()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.1)
        return result

    return wait
