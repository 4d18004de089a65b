"""The control plane through the Python SDK. Each test runs once with Sandbox and once with AsyncSandbox."""

import asyncio
import datetime
import inspect
import uuid

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    NotFoundException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    SandboxState,
    Template,
    TimeoutException,
)


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def sh(sandbox, command, **options):
    return (await done(sandbox.commands.run(command, **options))).stdout.strip()


async def until(check):
    async with asyncio.timeout(120):
        while not (result := await check()):
            await asyncio.sleep(0.1)
    return result


@pytest.fixture(params=[Sandbox, AsyncSandbox])
def sdk(request):
    return request.param


@pytest.fixture
def create(sdk, create_sandbox, create_async_sandbox):
    return lambda **options: done((create_sandbox if sdk is Sandbox else create_async_sandbox)(**options))


async def test_commands_files_and_kill(sdk, create):
    sandbox, other = await create(), await create()
    assert await sh(sandbox, "whoami; pwd", user="root", cwd="/tmp") == "root\n/tmp"
    await done(sandbox.files.write("notes.txt", "remember"))
    connected = await done(sdk.connect(sandbox.sandbox_id))
    assert await done(connected.files.read("/home/user/notes.txt")) == "remember"
    assert await sh(other, "ls") == ""

    with pytest.raises(AuthenticationException):
        await done(sdk.kill(sandbox.sandbox_id, api_key="e2b_" + "0" * 40))
    assert await done(sandbox.kill())
    assert not await done(sandbox.kill())
    assert not await done(sandbox.is_running())
    with pytest.raises(NotFoundException):
        await done(sandbox.get_info())


async def test_info_list_timeout_and_metrics(sdk, create):
    metadata = {"a b": f"c&d=e+/é {uuid.uuid4()}"}
    first, second = await create(metadata=metadata), await create(metadata=metadata)
    await done(second.set_timeout(3600))
    info = await done(second.get_info())
    assert (info.name, info.state, info.metadata, info.cpu_count) == ("base", SandboxState.RUNNING, metadata, 2)
    assert info.end_at - info.started_at >= datetime.timedelta(hours=1)

    await done(first.pause())
    pages = sdk.list(query=SandboxQuery(metadata=metadata), limit=1)
    listed = await done(pages.next_items()) + await done(pages.next_items())
    assert [(s.sandbox_id, s.state) for s in listed] == [(second.sandbox_id, "running"), (first.sandbox_id, "paused")]
    assert not pages.has_next

    samples = await until(lambda: done(second.get_metrics()))
    assert samples[0].mem_total == 2**30


async def test_pause_with_and_without_memory(create):
    sandbox = await create()
    command = await done(sandbox.commands.run("n=41; read; echo $((n + 1))", background=True, stdin=True, timeout=0))
    await done(sandbox.pause())
    with pytest.raises(TimeoutException):
        await done(command.wait())

    await done(sandbox.connect())
    assert [p.pid for p in await done(sandbox.commands.list())] == [command.pid]
    command = await done(sandbox.commands.connect(command.pid))
    await done(sandbox.commands.send_stdin(command.pid, "\n"))
    assert (await done(command.wait())).stdout == "42\n"

    await sh(sandbox, "echo kept > /tmp/f; sleep 1000 &>/dev/null &")
    await done(sandbox.pause(keep_memory=False))
    await done(sandbox.connect())
    assert await sh(sandbox, "pgrep sleep; cat /tmp/f") == "kept"


async def test_auto_pause_and_auto_resume(create):
    sandbox = await create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    pid = await sh(sandbox, "sleep 1000 &>/dev/null & echo $!")
    await done(sandbox.set_timeout(1))

    async def is_paused():
        return (await done(sandbox.get_info())).state == SandboxState.PAUSED

    await until(is_paused)
    assert await sh(sandbox, "pgrep sleep") == pid


async def test_forks_and_snapshots(sdk, create):
    source = await create()
    pid = await sh(source, "echo source > f; sleep 1000 &>/dev/null & echo $!")
    snapshot = await done(source.create_snapshot())
    assert await done(source.list_snapshots().next_items()) == [snapshot]

    copies = [*await done(source.fork(count=2, timeout=600)), await create(template=snapshot.snapshot_id)]
    for copy in copies:
        assert await sh(copy, "pgrep sleep; cat f; echo copy > f") == f"{pid}\nsource"
        await done(copy.kill())
    assert await sh(source, "cat f") == "source"
    assert await done(sdk.delete_snapshot(snapshot.snapshot_id))


async def test_deleting_a_snapshot_leaves_the_other_tags_of_its_name(sdk, create):
    source, name = await create(), uuid.uuid4().hex
    old, new = [await done(source.create_snapshot(f"{name}:{tag}")) for tag in ("old", "new")]
    assert not await done(sdk.delete_snapshot(f"{name}:misspelt"))
    assert await done(sdk.delete_snapshot(old.snapshot_id))
    assert await done(source.list_snapshots().next_items()) == [new]
    assert await done(sdk.delete_snapshot(new.snapshot_id))
    assert not Template.exists(name)


async def test_ports_on_loopback_are_always_exposed(create):
    sandbox = await create(network={"expose_localhost_ports": True})
    assert (await done(sandbox.get_info())).network["expose_localhost_ports"]
    with pytest.raises(SandboxException, match="501: exposeLocalhostPorts"):
        await create(network={"expose_localhost_ports": False})
