import os


def test_a():
    pid = os.fork()
    if pid == 0:
        assert 1 + 1 == 3
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
