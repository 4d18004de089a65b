"""Times a job of rows/width.js in Python: width.py sync|async JOB ROUNDS CASES prints milliseconds."""

import asyncio
import inspect
import json
import os
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from e2b import AsyncTemplate, AsyncVolume, PtySize, SandboxQuery, Template, Volume
from e2b_code_interpreter import AsyncSandbox, Sandbox

CLIENT, JOB, ROUNDS, CASES = sys.argv[1:]
IS_ASYNC = CLIENT == "async"
BOXES: Any = AsyncSandbox if IS_ASYNC else Sandbox
TEMPLATES: Any = AsyncTemplate if IS_ASYNC else Template


async def done(result: Any) -> Any:
    """Lets one text serve both clients."""
    return await result if inspect.isawaitable(result) else result


async def watch(box: Any, size: int) -> None:
    events: list[Any] = []
    handle = await done(box.files.watch_dir("wide", *[events.append] * IS_ASYNC))
    await done(box.commands.run(f"cd wide; seq {size} | xargs mkdir"))
    while len(events) < size:
        events += await asyncio.sleep(0.001, []) if IS_ASYNC else handle.get_new_events()
    await done(handle.stop())


async def send(box: Any, size: int) -> None:
    handle = await done(box.commands.run(f"head -c {size}K >/dev/null", background=True, stdin=True))
    await done(box.commands.send_stdin(handle.pid, bytes(size << 10)))
    await done(handle.wait())


async def show(box: Any) -> None:
    handle = await done(box.pty.create(PtySize(rows=24, cols=80), *[lambda _: None] * IS_ASYNC))
    await done(box.pty.send_stdin(handle.pid, b"exec cat text\n"))
    await done(handle.wait())


async def list_beside(box: Any, size: int) -> None:
    pages, count = BOXES.list(SandboxQuery(metadata={"beside": box.sandbox_id})), 0
    while pages.has_next:
        count += len(await done(pages.next_items()))
    if count != size:
        raise ValueError(f"{count} sandboxes were listed, not {size}")


async def fork(box: Any, size: int) -> None:
    for copy in await done(box.fork(count=size)):
        await done(copy.kill())


def build(steps: int = 0, files: str | None = None) -> Any:
    template = TEMPLATES(file_context_path=files).from_base_image().run_cmd(f"echo {uuid.uuid4()}")
    for step in range(steps):
        template = template.run_cmd(f"touch {step}")
    return TEMPLATES.build(template.copy(".", "wide") if files else template, "bench-wide")


async def work_for(box: Any, size: int, made: Any) -> Callable[[], Awaitable[Any] | Any]:
    if JOB == "write files":
        batch = [{"path": f"many/{i}", "data": os.urandom(1000).hex()} for i in range(size)]
        return lambda: box.files.write_files(batch)
    if JOB == "upload MiB":
        data = os.urandom(size << 20)
        return lambda: box.files.write("uploaded", data)
    if JOB.endswith("a volume"):
        name = (await done(box.commands.run("printf $VOLUME"))).stdout
        volume = await done((AsyncVolume if IS_ASYNC else Volume).connect(name))
        if JOB.startswith("list"):
            return lambda: volume.list("/")
        data = os.urandom(size << 20)
        return lambda: volume.write_file("/large", data, force=True)
    return {
        "list entries": lambda: box.files.list("wide"),
        "remove files": lambda: box.files.remove("wide"),
        "watch events": lambda: watch(box, size),
        "download MiB": lambda: box.files.read("large", format="bytes"),
        "output MiB": lambda: box.commands.run("cat text"),
        "input KiB": lambda: send(box, size),
        "terminal KiB": lambda: show(box),
        "print lines in a cell": lambda: box.run_code(f"for i in range({size}): print(i)"),
        "list sandboxes": lambda: list_beside(box, size),
        "fork copies and kill them": lambda: fork(box, size),
        "build steps": lambda: build(steps=size),
        "copy files into a build": lambda: build(files=made),
    }[JOB]


async def measure(case: dict[str, Any]) -> list[float]:
    box = await done(BOXES.connect(case["id"]))
    work, samples = await work_for(box, case["size"], case.get("made")), []
    for _ in range(int(ROUNDS) + 1):
        if "before" in case:
            await done(box.commands.run(case["before"]))
        start = time.perf_counter()
        await done(work())
        samples.append(1000 * (time.perf_counter() - start))
    return samples[1:]


async def main() -> None:
    print(json.dumps([await measure(case) for case in json.loads(CASES)]))


asyncio.run(main())
