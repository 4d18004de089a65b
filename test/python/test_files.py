"""Each test runs with the sync client and with the async one."""

import asyncio
import inspect
import io
import os

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    NotFoundException,
    Sandbox,
    SandboxException,
)


async def done(result):
    return await result if inspect.isawaitable(result) else result


@pytest.fixture(params=[Sandbox, AsyncSandbox])
async def box(request):
    sandbox = await done(request.param.create(timeout=600))
    yield sandbox
    await done(sandbox.kill())


async def test_write_and_read(box):
    files, data = box.files, os.urandom(700_000)
    info = await done(files.write("notes.txt", "héllo\r\n", metadata={"Kind": "note"}))
    assert (info.name, info.path, info.metadata) == ("notes.txt", "/home/user/notes.txt", {"kind": "note"})
    assert await done(files.read("~/notes.txt")) == "héllo\r\n"

    for i, options in enumerate([{}, {"use_octet_stream": True}, {"use_octet_stream": False}, {"gzip": True}]):
        await done(files.write(f"bytes{i}", data, **options))
        await done(files.write(f"stream{i}", io.BytesIO(data), **options))
        assert await done(files.read(f"bytes{i}", format="bytes", gzip=True)) == data
        assert await done(files.read(f"stream{i}", format="bytes")) == data
    stream = await done(files.read("bytes0", format="stream"))
    assert b"".join([chunk async for chunk in stream] if isinstance(box, AsyncSandbox) else stream) == data

    odd = ["a b", "数据", "100%", "a%20b", "a+b", "a;b", 'it\'s "x"', "a\nb", "a\tb", "a\\b", "a\\\\b", "end\\"]
    await done(files.write_files([{"path": f"odd/{name}", "data": name} for name in odd], user="root"))
    assert sorted(entry.name for entry in await done(files.list("/root/odd"))) == sorted(odd)
    assert [await done(files.read(f"odd/{name}", user="root")) for name in odd] == odd

    httpx.post(box.upload_url("signed", use_signature_expiration=600), files={"file": b"by URL"}).raise_for_status()
    assert httpx.get(box.download_url("signed")).content == b"by URL"


async def test_entries_and_errors(box):
    files = box.files
    assert [await done(files.make_dir("a/b")) for _ in range(2)] == [True, False]
    await done(files.write("a/file", "four"))
    assert (await done(files.rename("a/file", "a/b/file"))).path == "/home/user/a/b/file"
    listed = await done(files.list("a", depth=2))
    assert [(entry.name, entry.type) for entry in listed] == [("b", FileType.DIR), ("file", FileType.FILE)]
    info = await done(files.get_info("a/b/file"))
    assert (info.size, info.mode, info.permissions, info.owner) == (4, 0o644, "-rw-r--r--", "user")

    # The reason arrives although the client is still sending.
    with pytest.raises(InvalidArgumentException, match="is a directory"):
        await done(files.write("a", bytes(30 << 20)))
    await done(box.commands.run("mount -t tmpfs -o size=1m none /mnt", user="root"))
    with pytest.raises(NotEnoughSpaceException):
        await done(files.write("/mnt/file", bytes(30 << 20)))
    await done(box.commands.run("mount -t tmpfs -o ro none /media", user="root"))
    with pytest.raises(SandboxException, match="read-only file system"):
        await done(files.write("/media/file", ""))

    assert await done(files.exists("a"))
    await done(files.remove("a"))
    assert not await done(files.exists("a"))
    for call in [files.read, files.list, files.get_info]:
        with pytest.raises(FileNotFoundException):
            await done(call("a"))


async def test_git(box):
    await done(box.git.init("repo", initial_branch="main"))
    await done(box.files.write("repo/a.txt", "one"))
    await done(box.git.add("repo"))
    await done(box.git.commit("repo", "first", author_name="Test", author_email="test@example.com"))
    await done(box.git.clone("/home/user/repo", path="copy"))
    assert await done(box.files.read("copy/a.txt")) == "one"
    status = await done(box.git.status("copy"))
    assert (status.current_branch, status.is_clean) == ("main", True)


def changes(events):
    return [f"{event.type.value} {event.name}" for event in events]


def test_polled_watch(sandbox):
    sandbox.files.make_dir("w/sub")
    watch = sandbox.files.watch_dir("w", recursive=True, include_entry=True)
    assert watch.get_new_events() == []
    sandbox.files.write("w/sub/a", "four")
    events = watch.get_new_events()
    assert (changes(events), events[-1].entry.size) == (["create sub/a", "write sub/a"], 4)

    # A watcher is part of the sandbox's memory, so it loses nothing over a pause.
    sandbox.files.rename("w/sub/a", "w/b")
    sandbox.pause()
    with pytest.raises(SandboxException, match="was not found"):
        watch.get_new_events()
    sandbox.connect()
    sandbox.files.remove("w/b")
    assert changes(watch.get_new_events()) == ["rename sub/a", "create b", "remove b"]

    sandbox.files.rename("w", "moved")
    with pytest.raises(NotFoundException, match="deleted or moved"):
        watch.get_new_events()
    watch.stop()
    with pytest.raises(NotFoundException, match="no watcher"):
        watch.stop()


async def test_streamed_watch(async_sandbox):
    events, exits = asyncio.Queue(), asyncio.Queue()
    await async_sandbox.files.make_dir("w/sub")
    for path in ["w", "w/sub"]:
        await async_sandbox.files.watch_dir(path, events.put_nowait, exits.put_nowait, timeout=0)
    await async_sandbox.files.remove("w/sub")
    assert changes([await asyncio.wait_for(events.get(), 120)]) == ["remove sub"]
    assert isinstance(await asyncio.wait_for(exits.get(), 120), NotFoundException)
    await async_sandbox.kill()
    assert "killed or reached its end of life" in str(await asyncio.wait_for(exits.get(), 120))
