"""IPython's kernel, set up to be saved, copied and left idle."""

# The libraries' types are only in the image.
# mypy: allow-subclassing-any
# ruff: noqa: E402

import os
import random
import sys
import time
import warnings
from collections.abc import Mapping
from typing import Any

# Nothing here speaks to the debugger, and it is slow to load.
sys.modules["debugpy"] = None  # type: ignore[assignment]
import hutch_formats
import zmq
from ipykernel.iostream import IOPubThread
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config
from zmq.eventloop.zmqstream import ZMQStream

del sys.modules["debugpy"]


def set_env(env: Mapping[str, str | None]) -> None:
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in env:
        time.tzset()


def reseed() -> None:
    """Reseed the generators that libraries keep for the whole process."""
    import ssl
    import tempfile

    random.seed()
    ssl.RAND_add(os.urandom(48), 48)
    tempfile._name_sequence = None  # type: ignore[attr-defined]
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


class Kernel(IPythonKernel):
    """Obeys the settings that the server sends in a request's metadata."""

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Any = None,
        allow_stdin: bool = False,
        *,
        cell_meta: Any = None,
    ) -> Any:
        settings = cell_meta["hutch"]
        if change := settings.get("change"):
            set_env(dict.fromkeys(change["unset"]) | change["set"])
            if change["reseed"]:
                reseed()
            return {"status": "ok"}
        env = settings.get("env", {})
        shadowed = {name: os.environ.get(name) for name in env}
        try:
            set_env(env)
            return await super().do_execute(code, silent, store_history, user_expressions, allow_stdin)
        finally:
            set_env(shadowed)
            await self.iopub_thread._event_pipe_gc()


class Publisher(IOPubThread):
    """Sends the kernel's messages, with no timer and no TCP port."""

    async def _run_event_pipe_gc(self) -> None:
        """Leave it to the end of each cell."""

    def _setup_pipe_in(self) -> None:
        self._pipe_uuid = os.urandom(16)
        self._pipe_address = f"ipc://{os.path.dirname(__file__)}/children"
        children = self.socket.context.socket(zmq.PULL)
        children.bind(self._pipe_address)
        self._pipe_in = ZMQStream(children, self.io_loop)
        self._pipe_in.on_recv(self._handle_pipe_msg)

    def _setup_pipe_out(self) -> tuple[Any, Any]:
        context = zmq.Context()
        parent = context.socket(zmq.PUSH)
        parent.linger = 3000
        parent.connect(self._pipe_address)
        return context, parent


class App(IPKernelApp):
    iopub_port: int

    def init_iopub(self, context: Any) -> None:
        socket = context.socket(zmq.PUB)
        socket.sndhwm = 0  # or ZeroMQ drops results that a slow caller has not taken
        self.iopub_port = self._bind_socket(socket, self.iopub_port)
        self.iopub_thread = Publisher(socket, pipe=True)
        self.iopub_thread.start()
        self.iopub_socket = self.iopub_thread.background_socket

    def log_connection_info(self) -> None:
        """Keep the notice about Ctrl-C out of the output."""


def main() -> None:
    config = Config()
    config.IPKernelApp.kernel_class = Kernel
    # The server reads the real stdout and stderr. That keeps the output of threads, children
    # and C code in order with print's, and makes a fast writer wait for a slow caller.
    config.IPKernelApp.outstream_class = None
    config.Kernel._execute_sleep = 0.0
    config.Session.check_pid = False  # a forked child's results go through Publisher, which is safe
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "NoColor"
    config.InteractiveShell.display_page = True  # the answer to `len?` is a result, since there is no pager
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]

    app = App.instance(config=config)
    app.initialize()
    hutch_formats.install(app.shell.display_formatter)
    # IPython's own exit() lets the cell go on, and ends the kernel under a later one.
    app.shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
    warnings.filterwarnings("ignore", "To exit: use")
    app.start()


if __name__ == "__main__":
    main()
