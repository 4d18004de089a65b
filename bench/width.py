"""Times one job through a Python client: width.py sync|async SANDBOX JOB SIZE ROUNDS prints milliseconds."""

import asyncio
import inspect
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from e2b import AsyncSandbox, Sandbox


def job(box: Any, name: str, size: int) -> Callable[[], Any]:
    """The same jobs as in rows/width.js, which has prepared the sandbox."""
    if name == "write files":
        batch = [{"path": f"many/{i}", "data": os.urandom(1000).hex()} for i in range(size)]
        return lambda: box.files.write_files(batch)
    if name == "upload MiB":
        data = os.urandom(size << 20)
        return lambda: box.files.write("uploaded", data)
    return {
        "list entries": lambda: box.files.list("wide"),
        "download MiB": lambda: box.files.read("large", format="bytes"),
        "output MiB": lambda: box.commands.run("cat text"),
    }[name]


async def main(client: str, sandbox_id: str, name: str, size: int, rounds: int) -> None:
    box = await AsyncSandbox.connect(sandbox_id) if client == "async" else Sandbox.connect(sandbox_id)
    work, samples = job(box, name, size), []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        if inspect.isawaitable(result := work()):
            await result
        samples.append(1000 * (time.perf_counter() - start))
    print(json.dumps(samples[1:]))


asyncio.run(main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5])))
