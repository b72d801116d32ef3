import errno
import fcntl
import os
import selectors
import threading

import pytest

from hookmatrix.devices.base import Card
from hookmatrix.devices.lease import lease
from hookmatrix.errors import CellError
from hookmatrix.reports import folder
from hookmatrix.run.progress import progress
from hookmatrix.system import redaction
from hookmatrix.system.cancellation import Cancellation, in_background
from hookmatrix.system.locks import is_held, locked, locked_briefly
from hookmatrix.system.processes import Lines, Step, follow
from hookmatrix.system.scratch import abandoned_folders, scratch_folder
from hookmatrix.system.task import Task
from hookmatrix_cell.protocol.events import PREFIX
from support.results import case, cell


@pytest.fixture
def nfs(monkeypatch):
    """flock(2) on NFS: "in order to place an exclusive lock, the file must be opened for writing"."""
    real = fcntl.flock

    def flock(descriptor, operation):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        real(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", flock)


def test_every_lock_works_under_the_rule_of_nfs(nfs, tmp_path):
    with locked(tmp_path / "a.lock", shared=True), folder.exclusive(tmp_path / "out"), scratch_folder(tmp_path):
        assert is_held(tmp_path / "a.lock")
        assert abandoned_folders(tmp_path) == []
    with locked(tmp_path / "a.lock"):
        assert is_held(tmp_path / "a.lock")
    assert not is_held(tmp_path / "a.lock")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.lock"]


def test_a_lock_that_cannot_be_written_is_an_error_that_names_it(tmp_path, monkeypatch):
    path = tmp_path / "a.lock"
    path.touch()
    real_open = os.open

    # A file's mode would not stop root.
    def read_only(file, flags, *rest):
        if file == path and flags & os.O_RDWR:
            raise PermissionError
        return real_open(file, flags, *rest)

    monkeypatch.setattr(os, "open", read_only)
    with pytest.raises(CellError, match=r"a\.lock; have its owner remove it"), locked(path):
        pass


def test_a_lock_whose_file_is_removed_after_use_still_keeps_others_out(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count():
        for _ in range(100):
            with locked_briefly(tmp_path / "lock"):
                counter.write_text(str(int(counter.read_text()) + 1))

    for future in [in_background(count) for _ in range(4)]:
        future.result()
    assert counter.read_text() == "400"


def test_cells_that_each_need_two_of_three_cards_all_get_them_and_never_share_one(tmp_path):
    cards = [Card(numbers=(str(number),)) for number in range(3)]
    in_use = {card: threading.Lock() for card in cards}

    def run(order, board):
        with lease(order, 2, tmp_path / "npu", dict, 60, Task("cell", board, Cancellation())) as held:
            assert [in_use[card].acquire(blocking=False) for card in held] == [True, True]
            threading.Event().wait(0.05)
            for card in held:
                in_use[card].release()
        return len(held)

    with progress(live=False) as board:
        futures = [in_background(lambda order=order: run(order, board)) for order in [cards, cards[::-1]] * 3]
        assert [future.result(60) for future in futures] == [2] * 6


@pytest.mark.parametrize("password", ["it's-a-secret", 'say"secret"', "a@secret", "a/secret", "a#secret", "a[secret"])
def test_any_password_is_masked_in_an_address_and_wherever_it_turns_up(monkeypatch, password):
    monkeypatch.setattr(redaction, "_known", set())
    address = f"https://me:{password}@host.example/simple"

    assert redaction.redact(f"'{address}',{address}") == "'{0}',{0}".format("https://****@host.example/simple")
    assert redaction.without_login(f"pkg @ git+{address}") == "pkg @ git+https://host.example/simple"
    redaction.remember(address)
    assert redaction.redact(f"denied: {password}") == "denied: ****"


@pytest.mark.parametrize("text", ["git+https://host/a@v1", "https://host:8080/a@b", "http://[::1]:1/x me@host"])
def test_an_address_without_a_login_is_left_alone(text):
    assert redaction.redact(text) == text


def test_no_file_of_a_cell_gets_a_login(tmp_path):
    text = "from https://me:it's-a-secret@host/x"
    failed = case(text, "fail", reason=text, observed={text: [text]}, traceback=text, output=text)
    folder.write_cell(tmp_path, cell("torch_cpu", failed, collected=[failed.label], reason=text), text, {})

    files = [path.read_text() for path in (tmp_path / "torch_cpu").iterdir()]
    assert [("secret" in content, "****@host" in content) for content in files] == [(False, True)] * 3


def test_endless_output_is_cut_but_a_long_event_is_not():
    lines = []
    stream = Lines(lines.append)
    for start in (b"", PREFIX.encode()):
        for chunk in (start, *[b"x" * (1 << 20)] * 10, b"\n"):
            stream.feed(chunk)
    assert [len(line) >> 20 for line in lines] == [9, 1, 10]


def test_last_line_is_read_if_the_process_ends_just_after_a_silence(tmp_path, monkeypatch):
    class LateReader(selectors.DefaultSelector):
        """As on a busy machine: after a silence, the process writes and ends before the reader goes on."""

        def select(self, timeout=None):
            ready = super().select(timeout)
            if not ready:
                (tmp_path / "go").touch()
                super().select()
                os.waitid(os.P_PID, int((tmp_path / "pid").read_text()), os.WEXITED | os.WNOWAIT)
            return ready

    monkeypatch.setattr(selectors, "DefaultSelector", LateReader)
    step = Step(command=["sh", "-c", "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo last"], folder=tmp_path)
    lines = []

    with progress() as board:
        task = Task("cell", board, Cancellation())
        status = follow(step, os.environ, task, Lines(lines.append), Lines(lines.append))

    assert (status, lines) == (0, ["last"])
