from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bicmp_core.calibration.parts import ideal_camera, ideal_rig
from bicmp_core.calibration.rectification import Rectification
from bicmp_core.calibration.rig import rigid
from bicmp_core.pipeline.estimate import Estimate
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.odometry import Viewpoint
from bicmp_core.pipeline.steadiness import Steadiness
from bicmp_core.pipeline.tracking import Tracks

CAMERA = ideal_camera("64x48", "10deg")
GEOMETRY = Geometry(Rectification(ideal_rig(CAMERA, CAMERA, 0.12), 1, 2, 8), 2, 124)
SHAPE, MIDDLE = GEOMETRY.view.grid_size[::-1], (12, 16)


def is_kept(disparities, confidences, step_m=0.0, connected=True):
    """Whether a wall has depth in the last of these frames."""
    steadiness, viewpoints = Steadiness(GEOMETRY), []
    for index, (disparity, confidence) in enumerate(np.broadcast(disparities, confidences)):
        now = Viewpoint(index * 50_000_000, None, Tracks(np.zeros(0), np.zeros((0, 2))), None)
        now.pose, viewpoints = rigid(np.eye(3), np.array([0, 0, index * step_m])), [now, *viewpoints * connected]
        disparity, confidence = (np.full(SHAPE, value, np.float32) for value in (disparity, confidence))
        own = replace(Estimate.nothing(SHAPE), disparity=disparity, confidence=confidence)
        weighed = steadiness.weigh(replace(own, kept=confidence >= 0.9, marked=confidence >= 0.7), viewpoints, 0.9)
        assert np.array_equal(weighed.disparity, disparity)
    return weighed.kept[MIDDLE]


@given(st.floats(1, 3), st.floats(-0.04, 0.04))
def test_a_wall_that_stays_where_it_was_gains_depth_as_the_rig_drives(distance_m, step_m):
    disparities = GEOMETRY.depth_times_disparity / (distance_m - step_m * np.arange(8))
    assert is_kept(disparities, 0.87, step_m)
    assert not is_kept(disparities, 0.87, step_m, connected=False)


def test_a_disparity_that_wanders_loses_its_depth():
    assert is_kept([40] * 6, 0.92) and not is_kept([39, 41] * 3, 0.92)


@given(st.floats(0, 10))
def test_what_approaches_by_itself_keeps_its_depth_where_the_network_is_sure(px_per_frame):
    assert is_kept(30 + px_per_frame * np.arange(8), 0.94)


def test_a_sure_past_vouches_for_no_other_surface_and_no_unsure_or_doubted_pixel():
    assert is_kept([40, 40, 40], [0.99, 0.99, 0.86])
    assert not is_kept([40, 40, 20], [0.99, 0.99, 0.86])
    assert not is_kept([40, 40, 40], [0.99, 0.99, 0.8])
    assert not is_kept([40, 40, 40, 40], [0.99, 0.99, 0, 0.86])
