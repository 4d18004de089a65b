import io
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import AsyncVolume, NotFoundException, ServiceBusyException, Volume, VolumeException


@pytest.fixture
def volume():
    volume = Volume.create(f"py-{uuid.uuid4()}")
    yield volume
    assert Volume.destroy(volume.volume_id)


@pytest.fixture
def mounting(volume, create_sandbox):
    return lambda: create_sandbox(volume_mounts={"/data": volume})


def sh(sandbox, command):
    return sandbox.commands.run(command, timeout=180).stdout.strip()


# Runs each line of a pipe as Python, and answers with the result or the error.
INTERPRETER = """
import fcntl, mmap, os, sqlite3
while True:
    line = open("/tmp/in").read()
    try:
        result = None
        exec(line)
    except Exception as error:
        result = getattr(error, "strerror", error)
    with open("/tmp/out", "w") as out:
        print(result, file=out)
"""


def start_python(sandbox):
    """Starts one process that keeps its files and locks from one `ask` to the next."""
    sandbox.commands.run(
        'mkfifo /tmp/in /tmp/out; python3 -c "$CODE" >/dev/null 2>&1 &', envs={"CODE": INTERPRETER}, timeout=180
    )


def ask(sandbox, line):
    return sandbox.commands.run('echo "$LINE" >/tmp/in; cat /tmp/out', envs={"LINE": line}, timeout=180).stdout.strip()


def fork(sandbox):
    return sandbox.fork(timeout=600)[0]


def test_content(volume):
    assert volume.volume_id in [v.volume_id for v in Volume.list()]
    data = bytes(range(256)) * 10_000
    entry = volume.write_file("/a/b.bin", io.BytesIO(data), force=True, uid=1000, mode=0o600)
    assert (entry.name, entry.size, entry.uid, entry.gid, entry.mode) == ("b.bin", len(data), 1000, 9090, 0o600)
    again = Volume.connect(volume.volume_id)
    assert b"".join(again.read_file("/a/b.bin", format="stream")) == data
    assert again.update_metadata("/a", gid=7).gid == 7
    assert [(e.path, e.type.value) for e in again.list("/", depth=2)] == [("/a", "directory"), ("/a/b.bin", "file")]
    with pytest.raises(VolumeException, match="exists already"):
        volume.make_dir("/a")
    volume.remove("/a")
    with pytest.raises(NotFoundException):
        volume.read_file("/a/b.bin")


async def test_async(create_async_sandbox):
    volume = await AsyncVolume.create(f"py-{uuid.uuid4()}")
    await volume.write_file("/in", "hello")
    sandbox = await create_async_sandbox(volume_mounts={"/mnt/v": volume.name})
    await sandbox.commands.run("tr a-z A-Z < /mnt/v/in > /mnt/v/out")
    assert await volume.read_file("/out") == "HELLO"
    with pytest.raises(VolumeException, match="in use"):
        await AsyncVolume.destroy(volume.volume_id)
    await sandbox.kill()
    assert await AsyncVolume.destroy(volume.volume_id)


def test_a_sandbox_and_its_fork_write_one_sqlite_file(mounting):
    first = mounting()
    start_python(first)
    with fork(first) as second, ThreadPoolExecutor() as pool:
        for journal in ["delete", "wal"]:
            connect = f"db = sqlite3.connect('/data/{journal}.db', timeout=150, isolation_level=None)"
            schema = f"pragma journal_mode={journal}; create table t(n unique, pad); insert into t values (0, '')"
            assert ask(first, f"{connect}; db.executescript({schema!r})") == "None"
            insert = "insert into t select max(n) + 1, randomblob(2000) from t"
            work = f"{connect}; db.execute('pragma synchronous=off'); [db.execute({insert!r}) for _ in range(150)]"
            assert list(pool.map(ask, [first, second], [work, work])) == ["None", "None"]
            check = "select count(*), max(n), (select * from pragma_integrity_check) from t"
            assert ask(second, f"result = db.execute({check!r}).fetchone()") == "(301, 300, 'ok')"


def test_a_lock_has_one_holder_over_forks_and_pauses(mounting, volume):
    holder, other = mounting(), mounting()
    take = "f = open('/data/f', 'a+b', 0); fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    busy = "Resource temporarily unavailable"
    start_python(holder)
    start_python(other)
    assert ask(holder, take) == "None"
    assert ask(other, take) == busy

    with fork(holder) as copy:
        assert ask(copy, "f.write(b'copy ')") == "Input/output error"
        assert ask(holder, "f.write(b'source ')") == "None"
        assert ask(copy, f"f.close(); {take}") == busy

    holder.pause()
    holder.connect()
    assert ask(other, take) == busy
    assert ask(holder, "f.write(b'resumed ')") == "None"

    holder.pause()
    assert ask(other, f"{take}; f.write(b'other '); f.close()") == "None"
    holder.connect()
    assert ask(holder, "f.write(b'late ')") == "Input/output error"
    assert ask(holder, f"f.close(); {take}; f.write(b'again')") == "None"
    assert volume.read_file("/f") == "source resumed other again"


def test_a_fork_in_a_transaction_does_not_corrupt_sqlite(mounting):
    source = mounting()
    start_python(source)
    begin = "pragma cache_size=1; create table t(v); begin; insert into t values (randomblob(100000))"
    connect = "db = sqlite3.connect('/data/db', isolation_level=None)"
    assert ask(source, f"{connect}; db.executescript({begin!r})") == "None"
    with fork(source) as copy:
        assert ask(source, "db.execute('insert into t values (1)'); db.execute('commit')") == "None"
        assert ask(copy, "db.execute('insert into t values (2)'); db.execute('commit')") == "disk I/O error"
        check = "select count(*), min(v), (select * from pragma_integrity_check) from t"
        assert ask(copy, f"db.close(); {connect}; result = db.execute({check!r}).fetchone()") == "(2, 1, 'ok')"


def test_a_sandbox_resumes_whatever_became_of_its_files(mounting, volume):
    sandbox = mounting()
    start_python(sandbox)
    sandbox_files = """
os.makedirs('/data/work/sub'); os.chdir('/data/work/sub')
kept, unlinked, removed, replaced = (open(f'/data/{name}', 'w+b', 0) for name in ['kept', 'un', 'work/x', 'replaced'])
kept.write(b'0123'); unlinked.write(b'before '); os.unlink('/data/un')
pages = mmap.mmap(kept.fileno(), 4); pages[0:1] = b'A'
import ctypes; libc = ctypes.CDLL(None); assert libc.inotify_add_watch(libc.inotify_init(), b'/data/work', 0xfff) > 0
"""
    assert ask(sandbox, sandbox_files) == "None"
    sandbox.pause()
    volume.remove("/work")
    volume.write_file("/replaced", "theirs", force=True)

    for _ in range(2):
        sandbox.connect()
        assert ask(sandbox, "os.listdir()") == "Stale file handle"
        assert ask(sandbox, "removed.write(b'x')") == "Stale file handle"
        assert ask(sandbox, "replaced.write(b'x')") == "Stale file handle"
        assert ask(sandbox, "kept.write(b'+'); pages[1:2] = b'B'; unlinked.write(b'after ')") == "None"
        sandbox.pause()

    assert volume.read_file("/kept") == "AB23++"
    assert volume.read_file("/replaced") == "theirs"
    sandbox.connect()
    assert ask(sandbox, "unlinked.seek(0); result = unlinked.read().decode()") == "before after after"
    assert ask(sandbox, "removed.close(); os.chdir('/data'); result = sorted(os.listdir())") == "['kept', 'replaced']"
    assert sh(sandbox, "mkdir /data/work; ls /data") == "kept\nreplaced\nwork"


def test_a_pause_that_cannot_keep_a_deleted_file_fails_and_loses_nothing(mounting):
    sandbox = mounting()
    start_python(sandbox)
    assert ask(sandbox, "f = open('/data/f', 'w+b', 0); os.unlink(f.name); f.truncate(300 << 20)") == "None"
    with pytest.raises(ServiceBusyException, match="deleted but still open"):
        sandbox.pause()
    assert ask(sandbox, "f.truncate(0); f.write(b'kept')") == "None"
    sandbox.pause()
    assert ask(sandbox.connect(), "result = os.pread(f.fileno(), 9, 0).decode()") == "kept"
