import subprocess
import sys

# As when a signal reaches the whole process group.
INTERRUPTED_RUN = """
import multiprocessing, time
from contextlib import closing, suppress
from rich.progress import Progress
from stack2_assets.storage.executor import Executor

with closing(Executor(2, Progress(disable=True))) as executor:
    with suppress(TypeError):
        executor.map("Failing", time.sleep, ["no number", *[30] * 20])
    for worker in multiprocessing.active_children():
        worker.terminate()
    time.sleep(0.5)
"""


def test_workers_that_die_with_work_queued_let_the_process_end_quietly():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_RUN], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
