"""A Jupyter kernel that knows nothing of Hutch. The value of a cell is its text in capitals."""

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel


class Shout(Kernel):
    implementation = banner = "shout"
    implementation_version = "1"
    language_info = {"name": "shout"}

    async def do_execute(self, code, silent, store_history=True, user_expressions=None, allow_stdin=False):
        if not silent:
            self.send_response(self.iopub_socket, "stream", {"name": "stdout", "text": f"heard {code}\n"})
            self.send_response(self.iopub_socket, "execute_result", {"data": {"text/plain": code.upper()}})
        return {"status": "ok"}


IPKernelApp.launch_instance(kernel_class=Shout)
