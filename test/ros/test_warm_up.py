import subprocess
import sys
from contextlib import closing
from unittest import mock

from bicmp_core.calibration.loading import load_rig
from bicmp_core.pipeline.factory import open_pipeline
from bicmp_core.settings import Settings
from bicmp_core.simulator.recording import write_bag
from bicmp_ros.warm_up import warm_up


def test_warm_up_runs_the_network_and_leaves_no_trace(tour):
    with closing(open_pipeline(load_rig([tour.calibration]), Settings())) as pipeline:
        untouched = pipeline.diagnostics()
        with mock.patch.object(pipeline.backend, "infer", wraps=pipeline.backend.infer) as infer:
            warm_up(pipeline)
        assert infer.called
        assert pipeline.diagnostics() == untouched


def test_no_kernel_is_left_to_compile_while_the_robot_drives(tour, tmp_path):
    """That would stop the clouds for seconds. It takes a process that has run nothing yet."""
    write_bag(tmp_path / "bag", tour.messages())
    script = f"""
import gc
import numpy as np
from bicmp_core.bags.reader import Bag
from bicmp_core.offline.playback import play
from bicmp_core.pipeline.factory import open_pipeline
from bicmp_core.settings import Settings
from bicmp_core.simulator.recording import EPOCH_NS
from bicmp_core.sources import find_sources
from bicmp_ros.warm_up import warm_up
from pathlib import Path

def compiled():
    kernels = [each for each in gc.get_objects() if type(each).__name__ == "CPUDispatcher"]
    ours = [each for each in kernels if "bicmp" in each.__module__]
    return {{(each.__name__, signature) for each in ours for signature in each.signatures}}

with Bag(Path({str(tmp_path / "bag")!r})) as bag:
    sources = find_sources(bag, [{str(tour.calibration)!r}], Settings())
    pipeline = open_pipeline(sources.rig, Settings())
    warm_up(pipeline)
    before = compiled()
    for step in range(20):
        pipeline.add_odometry(EPOCH_NS + step * 100_000_000, np.eye(4))
    assert any([result.points is not None for result in play(pipeline, sources.messages())])
print(sorted(name for name, _ in compiled() - before))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
