"""Keeps rays away from earlier marks that this frame can neither renew nor see through.

A costmap's voxel is larger than a thin bar. A ray that passes beside the bar erases it, and while the bar is out of
view or unmeasured, nothing marks it again. A costmap needs the robot's odometry, so this goes by the same poses.
"""

from dataclasses import replace

import numpy as np

from bicmp_core.calibration.rig import rigid
from bicmp_core.inputs.interval import MAX_INTERVAL_NS
from bicmp_core.kernels import kernel
from bicmp_core.pipeline import thresholds
from bicmp_core.pipeline.cells import CELL, cell_max, to_pixels
from bicmp_core.pipeline.estimate import Estimate
from bicmp_core.pipeline.geometry import Geometry

_SPACING_M = 0.05  # between the marks that are kept
_PATIENCE_NS = 1_000_000_000  # of frames with no pose, after which the odometry counts as gone


class MarkMemory:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._to_grid = geometry, rigid(geometry.view.grid_R, np.zeros(3))
        self._marks = np.zeros((0, 3))  # metres in the odometry's frame, where z is the height
        self._stamp_ns = self._unplaced_ns = 0

    def spare(self, estimate: Estimate, pose: np.ndarray | None, stamp_ns: int) -> Estimate:
        """With shorter rays. `pose` is the frame camera's, (4, 4), if the robot has reported it."""
        step_ns, self._stamp_ns = stamp_ns - self._stamp_ns, stamp_ns
        self._unplaced_ns = 0 if pose is not None else self._unplaced_ns + min(step_ns, MAX_INTERVAL_NS)
        if step_ns < 0 or self._unplaced_ns > _PATIENCE_NS:
            self._marks = self._marks[:0]
        if not len(self._marks):
            return estimate
        if pose is None:
            return replace(estimate, clears=np.zeros_like(estimate.clears))
        scale = np.float32(self._geometry.depth_times_disparity)
        marked_m, free_m = (
            scale / np.maximum(cell_max(disparity), np.float32(1e-3))
            for disparity in (
                estimate.disparity * estimate.marked,
                np.where(estimate.clears, estimate.nearest, np.float32(np.inf)),
            )
        )
        points = _moved(self._marks, self._to_grid @ np.linalg.inv(pose))
        open_questions, limit_m = _judge(points, self._geometry.view.grid_K, marked_m, free_m)
        self._marks = self._marks[open_questions]
        return replace(estimate, nearest=np.maximum(estimate.nearest, to_pixels(scale / limit_m)))

    def remember(self, points: np.ndarray, pose: np.ndarray) -> None:
        """Take a marking cloud, (N, 3) metres in the frame camera's axes."""
        marks = np.concatenate([_moved(points, pose), self._marks])
        near = np.linalg.norm(marks - pose[:3, 3], axis=1) < thresholds.REMEMBERED_M
        marks = marks[near & (marks[:, 2] > thresholds.FLOOR_M)]
        voxels = np.floor(marks / _SPACING_M).astype(np.int64) @ (1, 1 << 20, 1 << 40)
        self._marks = marks[np.unique(voxels, return_index=True)[1]]


def _moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    return points @ motion[:3, :3].T + motion[:3, 3]


@kernel(error_model="numpy")
def _judge(points: np.ndarray, K: np.ndarray, marked_m: np.ndarray, free_m: np.ndarray) -> tuple:
    """Which (N, 3) points are neither marked again nor seen through, and how far each cell's rays may then go."""
    open_questions, limit_m = np.ones(len(points), np.bool_), np.full_like(free_m, np.inf)
    for index, point in enumerate(points):
        z, own_cell = point[2], marked_m[_cells_of(point, 0.0, K)]
        if own_cell.size:
            renewed = abs(own_cell[0, 0] - z) < thresholds.VOXEL_M
            if renewed or free_m[_cells_of(point, thresholds.MARK_SIZE_M, K)].min() > z:
                open_questions[index] = False
                continue
        # Every ray starts at the camera, so what lies close beside it is given less room.
        room = min(thresholds.VOXEL_M, np.sqrt(point[0] ** 2 + point[1] ** 2 + z**2) / 2)
        limits = limit_m[_cells_of(point, room, K)]
        for row in range(limits.shape[0]):
            for column in range(limits.shape[1]):
                limits[row, column] = min(limits[row, column], max(z - room, 1e-3))
    return open_questions, limit_m


@kernel(error_model="numpy")
def _cells_of(point: np.ndarray, reach: float, K: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that a cube around the point covers."""
    front, back = max(point[2] - reach, 1e-3), point[2] + reach
    if back < front:
        return slice(0, 0), slice(0, 0)
    return _span(point[1], reach, front, back, K[1, 1], K[1, 2]), _span(point[0], reach, front, back, K[0, 0], K[0, 2])


@kernel(error_model="numpy")
def _span(middle: float, reach: float, front: float, back: float, focal: float, centre: float) -> slice:
    least, most = middle - reach, middle + reach
    first, last = min(least / front, least / back), max(most / front, most / back)
    start, stop = (focal * first + centre + 0.5) / CELL, (focal * last + centre + 0.5) / CELL + 1
    return slice(int(max(start, 0)), int(max(stop, 0)))
