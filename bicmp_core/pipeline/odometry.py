"""Where the rig was at each of its recent frames."""

import math
from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from bicmp_core.calibration.rig import rigid
from bicmp_core.kernels import kernel
from bicmp_core.pipeline import thresholds
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.pairing import Pair
from bicmp_core.pipeline.rig_motion import MIN_CORNERS, Motion, fit_motion, triangulate
from bicmp_core.pipeline.tracking import Tracks

_HISTORY_NS = 1_000_000_000
_FIT_AGES_NS = (0, 150_000_000, 400_000_000)  # recent frames share most corners, and older ones show most travel
_STILL_PX = 0.2  # grid pixels
_STILL_SPAN_NS = 220_000_000
_MIN_NEAR_DISPARITY = 4.0  # view pixels: what is further away stays put while the rig drives
_DISPARITY_ERROR = 0.7, 0.03  # of a marked corner: view pixels, and a share of its disparity


class Viewpoint:
    """A frame, and where it was taken from. Poses are (4, 4), and start from the frame's grid axes."""

    def __init__(self, stamp_ns: int, grey: np.ndarray, tracks: Tracks, reported: np.ndarray | None) -> None:
        self.stamp_ns, self.grey, self.tracks, self.reported = stamp_ns, grey, tracks, reported
        self.pose = np.eye(4)  # to those of the first frame that it is connected with
        self.travel_error = 0.0  # metres
        self.skew = np.zeros(3)  # the turn, in grid pixels, between the middle row's exposure and the last one's
        self.disparity = np.full(tracks.ids.size, -1.0)  # of each track; negative where unknown

    def take_depth(self, disparity: np.ndarray) -> None:
        """From an (H, W) map of what does not move by itself, so that later frames can find their place by it."""
        x, y = np.rint(self.tracks.points).astype(int).T
        # A corner on an outline belongs to the nearer side.
        self.disparity = cv2.dilate(disparity, np.ones((3, 3), np.uint8))[y, x]


class Odometry:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._to_rays = geometry, np.linalg.inv(geometry.view.grid_K).T
        self._focal_px, self._from_grid = geometry.view.grid_K[0, 0], rigid(geometry.view.grid_R.T, np.zeros(3))
        self._viewpoints: deque[Viewpoint] = deque(maxlen=64)  # newest first

    def locate(self, pair: Pair, grey: np.ndarray, tracks: Tracks) -> list[Viewpoint]:
        """This frame, then the earlier ones whose place against it is known, newest first."""
        stamp_ns, reported = pair.frame.stamp_ns, pair.reported_pose
        viewpoints = self._viewpoints
        while viewpoints and not 0 < stamp_ns - viewpoints[-1].stamp_ns <= _HISTORY_NS:
            viewpoints.pop()
        now = Viewpoint(stamp_ns, grey, tracks, None if reported is None else reported @ self._from_grid)
        if motion := viewpoints and (self._by_corners(now) or self._by_report(now)):
            now.pose, now.travel_error = viewpoints[0].pose @ np.linalg.inv(motion.matrix), motion.travel_error
            readouts = pair.correction.readout_ns / (stamp_ns - viewpoints[0].stamp_ns)
            now.skew = cv2.Rodrigues(motion.matrix[:3, :3])[0].ravel() * self._focal_px * readouts / 2
        else:
            viewpoints.clear()
        viewpoints.appendleft(now)
        return list(viewpoints)

    def _by_corners(self, now: Viewpoint) -> Motion | None:
        """From the last frame to this one, by the corners of several earlier frames."""
        last, parts = self._viewpoints[0], []
        for earlier in dict.fromkeys(taken_nearest(self._viewpoints, now.stamp_ns - age_ns) for age_ns in _FIT_AGES_NS):
            then, here = earlier.tracks.shared_with(now.tracks)
            start, end, disparity = earlier.tracks.points[then], now.tracks.points[here], earlier.disparity[then]
            # Before a parked rig only what moves has depth, and it must not pass for the world.
            moved = np.linalg.norm(end - start, axis=1) > _STILL_PX
            usable = (disparity >= 0) & (~moved | (2 * np.count_nonzero(moved) >= moved.size))
            to_last = np.linalg.solve(last.pose, earlier.pose)
            rays = self._rays(start[usable]) @ to_last[:3, :3].T
            parts.append((rays, disparity[usable], self._rays(end[usable]), np.tile(to_last[:3, 3], (len(rays), 1))))
        rays, disparity, seen_as, origins = map(np.concatenate, zip(*parts, strict=True))
        per_px, (error_px, error_share) = 1 / self._geometry.depth_times_disparity, _DISPARITY_ERROR
        error = (error_px + error_share * disparity) * per_px
        return fit_motion(rays, disparity * per_px, error, seen_as, self._focal_px, origins)

    def _by_report(self, now: Viewpoint) -> Motion | None:
        """Where no corner has a depth, the robot's own report gives them one. They then show its rocking, too."""
        earlier = taken_nearest(self._viewpoints, now.stamp_ns - _FIT_AGES_NS[-1])
        if now.reported is None or earlier.reported is None:
            return None
        reported, (then, here) = np.linalg.solve(now.reported, earlier.reported), earlier.tracks.shared_with(now.tracks)
        rays, seen_as = self._rays(earlier.tracks.points[then]), self._rays(now.tracks.points[here])
        nearness, error = triangulate(rays, seen_as, reported, self._focal_px)
        motion = fit_motion(rays, nearness, error, seen_as, self._focal_px)
        return motion and motion._replace(
            matrix=motion.matrix @ np.linalg.solve(earlier.pose, self._viewpoints[0].pose)
        )

    def _rays(self, points: np.ndarray) -> np.ndarray:
        return points @ self._to_rays[:2] + self._to_rays[2]


def taken_nearest(viewpoints: Iterable[Viewpoint], stamp_ns: int) -> Viewpoint:
    return min(viewpoints, key=lambda viewpoint: abs(viewpoint.stamp_ns - stamp_ns))


def is_still(viewpoints: list[Viewpoint], near_m: float) -> bool:
    """Whether the rig stands or creeps, by the evidence of corners that are near enough to show it."""
    now, *earlier = viewpoints
    recent = [viewpoint for viewpoint in earlier if now.stamp_ns - viewpoint.stamp_ns < _STILL_SPAN_NS] or earlier[:1]
    if not recent or np.count_nonzero(recent[0].disparity > _MIN_NEAR_DISPARITY) < MIN_CORNERS:
        return False
    travel_m, turn = travel_and_turn(np.linalg.solve(recent[-1].pose, now.pose))
    seconds = (now.stamp_ns - recent[-1].stamp_ns) * 1e-9
    return travel_m < thresholds.STILL_SPEED * near_m * seconds and turn < thresholds.STILL_TURN * seconds


def travel_and_turn(motion: np.ndarray) -> tuple[float, float]:
    """Metres and radians of a (4, 4) motion."""
    return math.hypot(*motion[:3, 3]), math.acos(np.clip((motion.trace() - 2) / 2, -1, 1))


def pixel_warp(motion: np.ndarray, geometry: Geometry) -> np.ndarray:
    """(3, 4) float32 that takes a grid pixel and its disparity, (x, y, 1, d), through a (4, 4) motion."""
    K = geometry.view.grid_K
    return (
        K @ np.column_stack([motion[:3, :3] @ np.linalg.inv(K), motion[:3, 3] / geometry.depth_times_disparity])
    ).astype(np.float32)


@kernel(inline="always", error_model="numpy")
def warped(x: float, y: float, warp: np.ndarray, disparity: float | np.float32) -> tuple:
    """Where `pixel_warp` takes a pixel, and how much larger things look there."""
    column, row = np.float32(x), np.float32(y)
    scale = np.float32(1) / max(
        warp[2, 0] * column + warp[2, 1] * row + warp[2, 2] + warp[2, 3] * disparity, np.float32(0.05)
    )
    return (
        (warp[0, 0] * column + warp[0, 1] * row + warp[0, 2] + warp[0, 3] * disparity) * scale,
        (warp[1, 0] * column + warp[1, 1] * row + warp[1, 2] + warp[1, 3] * disparity) * scale,
        scale,
    )
