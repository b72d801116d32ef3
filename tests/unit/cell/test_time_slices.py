import json
import os
import platform
import re
import subprocess
import sys

# In a process of its own, since the request lasts.
PROGRAM = """
import json, os, pathlib, threading
from hookmatrix_cell.adapters.time_slices import ask_for_short_time_slices

def report():
    file = pathlib.Path("/proc/thread-self/sched")
    print(json.dumps([os.nice(0), file.read_text() if file.exists() else ""]))

os.nice(3)
ask_for_short_time_slices()
threading.Thread(target=report).start()
"""


def kernel_takes_requests():
    return sys.platform == "linux" and [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [6, 12]


def test_later_threads_get_short_slices_and_keep_their_niceness():
    niceness, scheduling = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM]))

    assert niceness == min(os.nice(0) + 3, 19)
    if kernel_takes_requests() and scheduling:
        assert re.search(r"se\.slice +: +100000\n", scheduling)
