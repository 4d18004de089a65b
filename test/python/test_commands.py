"""Every call of `commands` and `pty`, through the sync and the async client."""

import asyncio
import hashlib
import os
import time

import pytest
from e2b import CommandExitException, PtySize
from e2b.exceptions import InvalidArgumentException, NotFoundException, SandboxNotRunningException, TimeoutException

SCRIPT = "echo $USER $PWD $MINE; echo é >&2"
OPTIONS = {"user": "root", "cwd": "/tmp", "envs": {"MINE": "x"}}
BACKGROUND = {"background": True, "stdin": True, "timeout": 0}
# Just before its prompt, Bash reads the terminal's size and writes it back, which would undo a resize.
PROMPT = b"#"


def test_run(sandbox):
    out, err = [], []
    result = sandbox.commands.run(SCRIPT, **OPTIONS, on_stdout=out.append, on_stderr=err.append)
    assert (result.stdout, result.stderr) == ("".join(out), "".join(err)) == ("root /tmp x\n", "é\n")
    assert sandbox.commands.run("echo $0", shell=["/bin/sh", "-c"]).stdout == "/bin/sh\n"
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("exit 3")
    assert failure.value.exit_code == 3
    with pytest.raises(InvalidArgumentException, match="/missing"):
        sandbox.commands.run("true", cwd="/missing")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 600", timeout=0.3)
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999_999)


def test_input_and_control(sandbox):
    commands, data = sandbox.commands, os.urandom(500_000)
    first = commands.run("sha256sum", **BACKGROUND)
    first.send_stdin("a")
    first.disconnect()
    assert [(p.pid, p.args[-1]) for p in commands.list()] == [(first.pid, "sha256sum")]
    second = commands.connect(first.pid)
    commands.send_stdin(first.pid, data)
    commands.stream_input(first.pid, iter([data, "z"]))
    commands.close_stdin(first.pid)
    assert second.wait().stdout.split()[0] == hashlib.sha256(b"a" + data + data + b"z").hexdigest()

    sleeper = commands.run("sleep 600", **BACKGROUND)
    sleeper.close_stdin()
    assert sleeper.kill()
    assert not commands.kill(sleeper.pid)
    with pytest.raises(CommandExitException, match="-1"):
        sleeper.wait()


def test_output_waits_for_a_late_reader(sandbox):
    handle = sandbox.commands.run("head -c 16000000 /dev/zero | tr '\\0' x", **BACKGROUND)
    # Longer than a reader may keep another waiting, but there is no other.
    time.sleep(6)
    assert len(handle.wait().stdout) == 16_000_000


def test_pty(sandbox):
    pty, screen = sandbox.pty, []
    first = pty.create(PtySize(rows=24, cols=80), **OPTIONS, timeout=0)
    assert any(PROMPT in data for _, _, data in first)
    first.disconnect()
    second = pty.connect(first.pid)
    pty.resize(first.pid, PtySize(rows=50, cols=132))
    pty.send_stdin(first.pid, b"echo $USER $PWD $MINE $(stty size)\n")
    pty.stream_input(first.pid, iter([b"ex", b"it\n"]))
    assert second.wait(on_pty=screen.append).exit_code == 0
    assert b"root /tmp x 50 132\r\n" in b"".join(screen)
    assert not pty.kill(first.pid)
    assert pty.kill(pty.create(PtySize(rows=24, cols=80)).pid)


@pytest.mark.parametrize("end", ["kill", "pause"])
def test_streams_end_with_the_sandbox(sandbox, end):
    handle = sandbox.commands.run("sleep 600", **BACKGROUND)
    getattr(sandbox, end)()
    with pytest.raises(SandboxNotRunningException):
        handle.wait()
    with pytest.raises(SandboxNotRunningException):
        sandbox.commands.run("true")


async def test_async_run(async_sandbox):
    commands, out, err = async_sandbox.commands, [], []
    result = await commands.run(SCRIPT, **OPTIONS, on_stdout=out.append, on_stderr=err.append)
    assert (result.stdout, result.stderr) == ("".join(out), "".join(err)) == ("root /tmp x\n", "é\n")
    results = await asyncio.gather(*(commands.run(f"echo {n}") for n in range(10)))
    assert [int(result.stdout) for result in results] == list(range(10))
    with pytest.raises(CommandExitException) as failure:
        await commands.run("exit 3")
    assert failure.value.exit_code == 3
    with pytest.raises(TimeoutException):
        await commands.run("sleep 600", timeout=0.3)


async def test_async_input_and_control(async_sandbox):
    commands, data = async_sandbox.commands, os.urandom(500_000)
    first = await commands.run("sha256sum", **BACKGROUND)
    await first.send_stdin("a")
    await first.disconnect()
    assert [(p.pid, p.args[-1]) for p in await commands.list()] == [(first.pid, "sha256sum")]
    second = await commands.connect(first.pid)
    await commands.send_stdin(first.pid, data)
    async with commands.stream_input(first.pid) as stream:
        await stream.send(data)
        await stream.send("z")
    await commands.close_stdin(first.pid)
    assert (await second.wait()).stdout.split()[0] == hashlib.sha256(b"a" + data + data + b"z").hexdigest()

    sleeper = await commands.run("sleep 600", **BACKGROUND)
    await sleeper.close_stdin()
    assert await sleeper.kill()
    assert not await commands.kill(sleeper.pid)
    with pytest.raises(CommandExitException, match="-1"):
        await sleeper.wait()


async def test_async_pty(async_sandbox):
    pty, screen = async_sandbox.pty, []
    first = await pty.create(PtySize(rows=24, cols=80), screen.append, **OPTIONS, timeout=0)
    async with asyncio.timeout(120):
        while PROMPT not in b"".join(screen):
            await asyncio.sleep(0.01)
    await first.disconnect()
    second = await pty.connect(first.pid, screen.append)
    await pty.resize(first.pid, PtySize(rows=50, cols=132))
    await pty.send_stdin(first.pid, b"echo $USER $PWD $MINE $(stty size)\n")
    async with pty.stream_input(first.pid) as stream:
        await stream.send(b"exit\n")
    assert (await second.wait()).exit_code == 0
    assert b"root /tmp x 50 132\r\n" in b"".join(screen)
    assert not await pty.kill(first.pid)
    assert await pty.kill((await pty.create(PtySize(rows=24, cols=80), screen.append)).pid)


async def test_async_streams_end_with_the_sandbox(async_sandbox):
    handle = await async_sandbox.commands.run("cat", **BACKGROUND)
    await async_sandbox.pause()
    with pytest.raises(SandboxNotRunningException):
        await handle.wait()
    await async_sandbox.connect()
    handle = await async_sandbox.commands.connect(handle.pid)
    await async_sandbox.kill()
    with pytest.raises(SandboxNotRunningException):
        await handle.wait()
