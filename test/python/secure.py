"""What TLS or a proxy in front could break. test/tls_test.go runs it through each."""

import os


def test_an_unread_stream_holds_up_nothing_else(create_sandbox):
    sandbox = create_sandbox()
    size = 12 << 20
    unread = sandbox.commands.run(f"head -c {size} /dev/zero", background=True, timeout=0)
    content = os.urandom(4 << 20)
    sandbox.files.write("large", content)
    assert sandbox.files.read("large", format="bytes") == content
    assert sandbox.commands.run("echo hi").stdout == "hi\n"
    assert len(unread.wait().stdout) == size
