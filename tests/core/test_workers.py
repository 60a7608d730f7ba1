import os
import signal
import subprocess
import sys

import pytest

POOL = """
import time, joblib
from redtab.core.workers import worker_pool

def work(*_):
    import os
    print(os.getpid(), flush=True)
    time.sleep(60)

"""
PARENTS = {
    "pool": "worker_pool(2)(joblib.delayed(work)() for _ in range(2))",
    "gallery": (
        "import sys\n"
        "from redtab.course import runner\n"
        "runner._run_pages = work\n"
        "runner.run_gallery(['membership'], sys.argv[1], quick=True)"
    ),
}


@pytest.mark.parametrize("parent", PARENTS)
def test_workers_end_with_a_killed_parent(parent, tmp_path):
    command = [sys.executable, "-c", POOL + PARENTS[parent], tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        workers = [int(run.stdout.readline()) for _ in range(2)]
        assert run.pid not in workers
        run.kill()
        try:
            # The workers share the parent's output, which closes only when the last has ended.
            run.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            for worker in workers:
                os.kill(worker, signal.SIGTERM)
            raise
