"""The jobs of width/ in Python: width.py sync|async does a round for each case that it reads."""

import asyncio
import inspect
import json
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import e2b
import e2b_code_interpreter

IS_ASYNC = sys.argv[1] == "async"
BOXES: Any = e2b_code_interpreter.AsyncSandbox if IS_ASYNC else e2b_code_interpreter.Sandbox
SECRETS: Any = e2b.AsyncSecret if IS_ASYNC else e2b.Secret
TEMPLATES: Any = e2b.AsyncTemplate if IS_ASYNC else e2b.Template
VOLUMES: Any = e2b.AsyncVolume if IS_ASYNC else e2b.Volume


@dataclass
class Case:
    job: str
    id: str
    size: int
    dir: str
    box: Any
    given: Any = None

    @property
    def numbers(self) -> range:
        return range(1, self.size + 1)


async def done(result: Any) -> Any:
    """Lets one text serve both clients."""
    return await result if inspect.isawaitable(result) else result


async def length(result: Any) -> int:
    return len(await done(result))


async def field(result: Any, name: str) -> Any:
    return getattr(await done(result), name)


async def count_items(pages: Any) -> int:
    count = 0
    while pages.has_next:
        count += await length(pages.next_items())
    return count


@lru_cache(1)
def large_file(directory: str) -> bytes:
    return Path(directory, "data").read_bytes()


@lru_cache(1)
def many_files(directory: str) -> list[dict[str, str]]:
    return [{"path": f"many/{file.name}", "data": file.read_text()} for file in Path(directory).iterdir()]


async def read_files(c: Case) -> int:
    return sum([await length(c.box.files.read(f"many/{10000 + i}", format="bytes")) for i in c.numbers])


async def stream(c: Case) -> int:
    chunks = await done(c.box.files.read("large", format="stream"))
    return sum([len(chunk) async for chunk in chunks] if IS_ASYNC else map(len, chunks))


async def watch(c: Case) -> int:
    events: list[Any] = []
    handle = await done(c.box.files.watch_dir("wide", *[events.append] * IS_ASYNC))
    await done(c.box.commands.run(f"cd wide; seq {c.size} | xargs mkdir"))
    deadline = time.monotonic() + 60
    while len(events) < c.size and time.monotonic() < deadline:
        events += await asyncio.sleep(0.001, []) if IS_ASYNC else handle.get_new_events()
    await done(handle.stop())
    return len(events)


async def send(c: Case) -> Any:
    handle = await done(c.box.commands.run(f"head -c {c.size}K | wc -c", background=True, stdin=True))
    await done(c.box.commands.send_stdin(handle.pid, bytes(c.size << 10)))
    return await field(handle.wait(), "stdout")


async def show(c: Case) -> int:
    shown: list[bytes] = []
    handle = await done(c.box.pty.create(e2b.PtySize(rows=24, cols=80), *[shown.append] * IS_ASYNC))
    await done(c.box.pty.send_stdin(handle.pid, b"exec cat text\n"))
    await done(handle.wait() if IS_ASYNC else handle.wait(on_pty=shown.append))
    return b"".join(shown).count(b"%")


async def print_lines(c: Case) -> int:
    logs = await field(c.box.run_code(f"for i in range({c.size}): print(i)"), "logs")
    return "".join(logs.stdout).count("\n")


async def return_rows(c: Case) -> int:
    results = await field(c.box.run_code(f'import pandas; pandas.DataFrame({{"n": range({c.size})}})'), "results")
    return len(results[0].data["n"])


async def list_volumes(c: Case) -> int:
    return sum(volume.name.startswith(c.id) for volume in await done(VOLUMES.list()))


async def list_templates(c: Case) -> int:
    pages, count = TEMPLATES.list(), 0
    while pages.has_next:
        count += sum(c.id in name for template in await done(pages.next_items()) for name in template.names)
    return count


async def commit(c: Case) -> None:
    await done(c.box.git.add("wide"))
    await done(c.box.git.commit("wide", "all"))


async def fork(c: Case) -> str:
    return " ".join(copy.sandbox_id for copy in await done(c.box.fork(count=c.size)))


async def kill(c: Case) -> None:
    await asyncio.gather(*(done(BOXES.kill(copy)) for copy in c.given.split()))


def build(c: Case, copy: bool) -> Any:
    template = TEMPLATES(file_context_path=c.dir).from_base_image().run_cmd(f"echo {uuid.uuid4()}")
    if copy:
        return TEMPLATES.build(template.copy(".", "wide"), c.id)
    for step in c.numbers:
        template = template.run_cmd(f"touch {step}")
    return TEMPLATES.build(template, c.id)


JOBS: dict[str, Callable[[Case], Awaitable[Any] | Any]] = {
    "write N files": lambda c: c.box.files.write_files(many_files(c.dir)),
    "read N files": read_files,
    "list N entries": lambda c: length(c.box.files.list("wide")),
    "remove N files": lambda c: c.box.files.remove("wide"),
    "watch N events": watch,
    "upload N MiB": lambda c: c.box.files.write("uploaded", large_file(c.dir)),
    "download N MiB": lambda c: length(c.box.files.read("large", format="bytes")),
    "stream N MiB": stream,
    "git status of N files": lambda c: field(c.box.git.status("wide"), "untracked_count"),
    "git add and commit N files": commit,
    "output N MiB": lambda c: length(field(c.box.commands.run("cat text"), "stdout")),
    "input N KiB": send,
    "terminal N KiB": show,
    "pass N variables": lambda c: field(
        c.box.commands.run("env | grep -c ^WIDE", envs={f"WIDE{i}": "value" for i in c.numbers}), "stdout"
    ),
    "list N processes": lambda c: length(c.box.commands.list()),
    "print N lines in a cell": print_lines,
    "return N rows from a cell": return_rows,
    "list N entries of a volume": lambda c: length(c.given.list("/")),
    "write N MiB to a volume": lambda c: c.given.write_file("/large", large_file(c.dir)),
    "read N MiB from a volume": lambda c: length(c.given.read_file("/large", format="bytes")),
    "list N volumes": list_volumes,
    "list N sandboxes": lambda c: count_items(BOXES.list(e2b.SandboxQuery(metadata={"beside": c.id}))),
    "fork N copies": fork,
    "kill N sandboxes": kill,
    "pause N MiB in use": lambda c: c.box.pause(),
    "pause N files": lambda c: c.box.pause(),
    "resume N MiB in use": lambda c: c.box.connect(),
    "snapshot N MiB in use": lambda c: c.box.create_snapshot(name=c.id),
    "create from a snapshot of N MiB": lambda c: field(BOXES.create(c.id), "sandbox_id"),
    "list N snapshots": lambda c: count_items(c.box.list_snapshots()),
    "allow N domains": lambda c: c.box.update_network(
        {"allow_out": [f"host{i}.test" for i in c.numbers], "deny_out": [e2b.ALL_TRAFFIC]}
    ),
    "list N secrets": lambda c: count_items(SECRETS.list()),
    "build N steps": lambda c: build(c, copy=False),
    "copy N files into a build": lambda c: build(c, copy=True),
    "list N templates": list_templates,
    "assign N tags": lambda c: TEMPLATES.assign_tags(c.id, [f"v{i}" for i in c.numbers]),
}


async def main() -> None:
    handles: dict[str, Any] = {}

    async def connected(kind: Any, name: str) -> Any:
        if name not in handles:
            handles[name] = await done(kind.connect(name))
        return handles[name]

    for line in sys.stdin:
        sent = json.loads(line)
        case = Case(**sent, box=await connected(BOXES, sent["id"]))
        if case.job.endswith("a volume"):
            case.given = await connected(VOLUMES, case.given)
        # Reading the input is no part of the job.
        if case.job in ("upload N MiB", "write N MiB to a volume"):
            large_file(case.dir)
        elif case.job == "write N files":
            many_files(case.dir)
        start = time.perf_counter()
        result = await done(JOBS[case.job](case))
        elapsed = 1000 * (time.perf_counter() - start)
        print(json.dumps({"ms": elapsed, "result": result if isinstance(result, int | str) else None}), flush=True)


asyncio.run(main())
