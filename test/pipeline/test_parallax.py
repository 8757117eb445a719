import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bicmp_core.calibration.parts import ideal_camera, ideal_rig
from bicmp_core.calibration.rectification import Rectification
from bicmp_core.calibration.rig import rigid
from bicmp_core.pipeline.cells import CELL
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.odometry import Viewpoint
from bicmp_core.pipeline.parallax import slides_both_ways
from bicmp_core.pipeline.tracking import Tracks

CAMERA, BASELINE_M = ideal_camera("320x240", "60deg"), 0.12
GEOMETRY = Geometry(Rectification(ideal_rig(CAMERA, CAMERA, BASELINE_M), 1, 2, 8), 2, 124)


@given(st.floats(-0.2, 0.2), st.sampled_from([-0.02, 0.03]), st.floats(0.5, 3))
def test_only_what_lies_between_the_two_cameras_paths_slides_both_ways(slant, travel_m, depth_m):
    now, earlier = (Viewpoint(stamp, None, Tracks(np.zeros(0), np.zeros((0, 2))), None) for stamp in (50, 0))
    now.pose = rigid(np.eye(3), travel_m * np.array([slant, 0, 1]))
    rays = GEOMETRY.view.grid_rays[CELL // 2 :: CELL, CELL // 2 :: CELL]
    beside_path_m = (rays[..., 0] / rays[..., 2] - slant) * depth_m
    disparity = np.full(beside_path_m.shape, GEOMETRY.depth_times_disparity / depth_m, np.float32)
    found = slides_both_ways([now, earlier], 0, disparity > 0, disparity, GEOMETRY)
    from_middle_m, pixel_m = np.abs(beside_path_m - BASELINE_M / 2), depth_m / GEOMETRY.view.grid_K[0, 0]
    assert found[from_middle_m < BASELINE_M / 2 - pixel_m].all()
    assert not found[from_middle_m > BASELINE_M / 2 + pixel_m].any()
