"""Confidence from frame to frame. A right disparity is found again in the same place, and a wrong one often wanders.

The disparity itself is never averaged, since that would make it lag behind what moves. Arrays are (H, W) float32.
"""

import math
from dataclasses import replace

import numpy as np

from bicmp_core.kernels import kernel
from bicmp_core.model.card import RIGHT_WITHIN_PX
from bicmp_core.pipeline.estimate import Estimate
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.odometry import Viewpoint, pixel_warp, warped

_MEMORY_S = 0.22
_SAME_SURFACE_PX = 2 * RIGHT_WITHIN_PX
# Log odds. A change of disparity costs its square in view pixels, so one of half a pixel breaks even.
_REPEAT_GAIN, _MAX_COST = 0.25, 3.0
_MAX_SHIFT = 0.5  # either way: an error can be steady, and what approaches by itself is not
_SUREST = 0.999


class Steadiness:
    """Each pixel's log odds of being right, averaged along its path through the recent frames."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._record = np.zeros((3, *geometry.view.grid_size[::-1]), np.float32)  # disparity, log odds and weight

    def weigh(self, estimate: Estimate, viewpoints: list[Viewpoint], min_confidence: float) -> Estimate:
        """Give it every frame that has a viewpoint. Only marked pixels change their confidence."""
        own = np.clip(estimate.confidence, 1 - _SUREST, _SUREST)
        log_odds = np.log(own / (1 - own))
        record = np.stack([estimate.disparity, log_odds, estimate.confidence > 0], dtype=np.float32)
        last_record, self._record = self._record, record
        if len(viewpoints) == 1:
            return estimate
        now, last = viewpoints[:2]
        warp = pixel_warp(np.linalg.solve(last.pose, now.pose), self._geometry)
        _carry_over(last_record, record, warp, math.exp((last.stamp_ns - now.stamp_ns) * 1e-9 / _MEMORY_S))
        weighed = 1 / (1 + np.exp(-record[1].clip(log_odds - _MAX_SHIFT, log_odds + _MAX_SHIFT)))
        confidence = np.where(estimate.marked & (record[2] > 1), weighed, estimate.confidence)
        return replace(estimate, confidence=confidence, kept=confidence >= min_confidence)


@kernel(fastmath={"contract", "arcp"}, error_model="numpy")
def _carry_over(last: np.ndarray, record: np.ndarray, warp: np.ndarray, fading: float) -> None:
    _, height, width = record.shape
    for y in range(height):
        for x in range(width):
            u, v, scale = warped(x, y, warp, record[0, y, x])
            if record[2, y, x] and -0.5 < u < width - 0.5 and -0.5 < v < height - 0.5:
                column, row = np.uint32(u + 0.5), np.uint32(v + 0.5)
                change, weight = last[0, row, column] / scale - record[0, y, x], fading * last[2, row, column]
                if abs(change) < _SAME_SURFACE_PX:
                    earlier = last[1, row, column] + _REPEAT_GAIN - min(change * change, _MAX_COST)
                    record[1, y, x] = (record[1, y, x] + weight * earlier) / (1 + weight)
                    record[2, y, x] = 1 + weight
