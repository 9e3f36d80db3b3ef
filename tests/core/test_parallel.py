import os

import pytest
from joblib import cpu_count, parallel_config

from cellqc.core.parallel import map_parallel, use_process_backend


@pytest.mark.skipif(cpu_count() < 2, reason="one core needs no workers")
def test_use_process_backend_replaces_only_default_backend():
    def collect_worker_pids():
        return set(map_parallel(lambda _: os.getpid(), range(4)))

    assert collect_worker_pids() == {os.getpid()}
    with use_process_backend():
        assert os.getpid() not in collect_worker_pids()
    with parallel_config("sequential"), use_process_backend():
        assert collect_worker_pids() == {os.getpid()}
