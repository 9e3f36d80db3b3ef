import os
import shutil
import signal

import pytest

from cellqc import api
from cellqc.core.cluster import use_cluster
from tests.conftest import write_stripes

distributed = pytest.importorskip("distributed")


@pytest.mark.slow
def test_cluster_results_match_local_results_after_worker_is_killed(workspace_path, stripes, tmp_path):
    model, directory = api.train(stripes, "texture"), write_stripes(tmp_path / "new", count=15, seed=1)
    local_rows = api.classify(model, directory)
    local_field_rows = [field.field_row() for field in api.measure_fields(directory, "texture-colonies")]
    shutil.rmtree(workspace_path / "cache")
    cluster_options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**cluster_options, silence_logs=50) as cluster:
        pids_to_kill = [next(iter(cluster.workers.values())).pid]

        def kill_worker(stage, done_count, total):
            if done_count == 2:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        with use_cluster(cluster.scheduler_address):
            cluster_measurements = api.measure_fields(directory, "texture-colonies", masks=tmp_path / "masks")
            cluster_rows = api.classify(model, directory, kill_worker)
        assert cluster.scheduler.n_tasks >= 60
    assert cluster_rows == local_rows and not pids_to_kill
    assert [field.field_row() for field in cluster_measurements] == local_field_rows
    assert len(list(tmp_path.glob("masks/*/*.png"))) == 30
