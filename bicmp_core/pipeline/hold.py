"""Depth from earlier frames: for a rig that stands still, and for what has come too near to measure.

All arrays are (H, W) on the matching grid.
"""

from dataclasses import replace

import cv2
import numpy as np

from bicmp_core.calibration.rig import Size
from bicmp_core.kernels import kernel
from bicmp_core.pipeline import thresholds
from bicmp_core.pipeline.activity import FrameActivity, exposure_gain, grow
from bicmp_core.pipeline.estimate import Estimate
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.intrusion import is_intrusion
from bicmp_core.pipeline.observation import Observation
from bicmp_core.pipeline.odometry import Viewpoint, is_still, pixel_warp, travel_and_turn, warped
from bicmp_core.settings import Settings

_WITHDRAW_RADIUS = 5  # grid pixels around a change
_MIN_CHANGED_PIXELS = 4
_CERTAIN_SHARE = 0.25  # of the held travel, after which a depth has been moved so often that it is only a mark
_MOVER_RADIUS = 16  # wider, since the network smears a mover over where it has just been
_MIN_TOO_NEAR_SHARE = 0.002  # of the view
_MAX_CHANGED_SHARE = 0.2  # of the view, to try whether the rig still stands where it stood
_DRIVEN_OFF_SHARE = 0.7  # of the view, measured in motion: more than a passer-by fills
_STILL_RADIUS = 3  # grid pixels around still texture
_STEP_TRAVEL, _STEP_PX = 0.02, 0.7  # near limits and grid pixels, after which what is remembered is moved along
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class _Layer:
    """Each pixel's last good measurement, and the grey level that it was measured on."""

    def __init__(self, planes: np.ndarray) -> None:
        self.planes = planes  # (5, H, W) float32
        # `travel_left` is the metres before a pixel expires, and 0 where nothing is known.
        # `room` is 1 / `Estimate.nearest`. It is also known where nothing is marked, as between a fence's pickets.
        self.grey, self.disparity, self.confidence, self.travel_left, self.room = planes

    @classmethod
    def empty(cls, size: Size) -> "_Layer":
        return cls(np.zeros((5, *size[::-1]), np.float32))

    def known_disparity(self) -> np.ndarray:
        return np.where(self.travel_left > 0, self.disparity, np.float32(-1))

    def under(self, other: "_Layer", covered: np.ndarray) -> "_Layer":
        return _Layer(np.where(covered, other.planes, self.planes)) if covered.any() else self

    def changed(self, grey: np.ndarray, tolerance: float) -> np.ndarray:
        """A shift of under a pixel is let through: a robot that brakes rolls on a little."""
        earlier = self.grey * exposure_gain(grey, self.grey)
        outside = cv2.max(cv2.erode(earlier, _NEIGHBOURS) - grey, grey - cv2.dilate(earlier, _NEIGHBOURS))
        # Single pixels differ by noise and resampling. Even a wire changes more.
        return (
            cv2.boxFilter((outside > 2 * tolerance).view(np.uint8), -1, (5, 5), normalize=False) >= _MIN_CHANGED_PIXELS
        )

    def update(self, fresh: Estimate, grey: np.ndarray, changed: np.ndarray, travel_m: float) -> None:
        """The last frames of a stop have few events, so the surer value stays, for as long as it is recent."""
        self.travel_left *= ~changed & (self.disparity <= fresh.nearest)
        self.room[:] = np.where(np.isfinite(fresh.nearest), 1 / np.maximum(fresh.nearest, 1), self.room * ~changed)
        worth = self.confidence * self.travel_left / np.float32(travel_m)
        nearer = fresh.disparity > (1 + thresholds.OTHER_SURFACE) * self.disparity
        taken = fresh.marked & (nearer | (fresh.confidence >= worth))
        self.travel_left[taken] = travel_m
        # Unsure disparities fill the gaps, so that the edges of what is known can still be told from streaks.
        replaced = (taken | (self.travel_left == 0)).view(np.uint8)
        for new, old in ((fresh.disparity, self.disparity), (fresh.confidence, self.confidence), (grey, self.grey)):
            cv2.copyTo(new, replaced, old)


class Hold:
    """Remembers the scene, moved along with the rig, and apart from it what has moved since the rig stopped.

    So a passer-by leaves neither a hole nor a ghost: where the frame looks as it did, the scene's depth returns.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._travel_m = geometry, thresholds.MAX_HELD_TRAVEL * geometry.near_m
        self._scene, self._movers = (_Layer.empty(geometry.view.grid_size) for _ in range(2))
        self._pose = np.eye(4)  # from which the scene is remembered
        self._parked: _Layer | None = None  # the scene where the rig last stood still
        self._static = self._scene.known_disparity()  # of what still looks as it did
        self._intruded = False

    def fill(
        self, fresh: Estimate, observation: Observation, viewpoints: list[Viewpoint], settings: Settings
    ) -> Estimate:
        """Remember `fresh`, and add to it what may be held. The newest viewpoint learns its corners' depth."""
        if observation.frames is None or not observation.live:
            viewpoints[0].take_depth(self._static)  # or the next frame could not tell that the rig is still
            return replace(fresh, intruded=self._intruded)
        still = is_still(viewpoints, self._geometry.near_m)
        # What covers the view passes for motion, so only motion with a good share of measured depth ends an intrusion.
        self._intruded &= still or bool(fresh.marked.mean() < thresholds.MIN_SEEN_SHARE)
        changed = self._keep_up(fresh, observation.grey, observation.frames, viewpoints, still)
        withdrawn = grow(changed, _WITHDRAW_RADIUS)
        self._static = np.where(withdrawn, np.float32(-1), self._scene.known_disparity())
        viewpoints[0].take_depth(self._static)
        if still:
            filled = self._with_all(fresh, observation.grey, observation.frames, withdrawn, settings)
            self._intruded = is_intrusion(changed & observation.visible, filled.marked, self._scene.disparity)
        else:
            filled = self._with_too_near(fresh, settings)
        return filled if settings.hold and not self._intruded else replace(fresh, intruded=self._intruded)

    def _keep_up(
        self, fresh: Estimate, grey: np.ndarray, frames: FrameActivity, viewpoints: list[Viewpoint], still: bool
    ) -> np.ndarray:
        """Bring the scene up to date if the rig has moved. Returns where the frame no longer looks like it."""
        pose, lost = viewpoints[0].pose, len(viewpoints) == 1
        # Something measured that covers a parked rig's view passes for motion too. Once it has gone, all is as it was.
        parked = self._parked if lost and not frames.moving else None
        restored = parked is not None and parked.changed(grey, frames.tolerance).mean() < _MAX_CHANGED_SHARE
        if parked and restored:
            self._scene = _Layer(parked.planes.copy())
        if lost or self._intruded:
            self._pose = pose
        stepped = self._step_to(pose)
        changed = self._scene.changed(grey, frames.tolerance)
        if restored or self._intruded or (still and not stepped):
            self._parked = _Layer(self._scene.planes.copy())
            return changed
        if fresh.marked.mean() > _DRIVEN_OFF_SHARE:
            self._parked = None
        self._scene.update(fresh, grey, grow(changed, _WITHDRAW_RADIUS) | lost, self._travel_m)
        self._scene.grey[:], self._movers.travel_left[:] = grey, 0
        return np.zeros_like(changed)

    def _with_all(
        self, fresh: Estimate, grey: np.ndarray, frames: FrameActivity, withdrawn: np.ndarray, settings: Settings
    ) -> Estimate:
        movers = self._movers
        movers.update(fresh, grey, grow(movers.changed(grey, frames.tolerance), _MOVER_RADIUS), self._travel_m)
        memory = self._scene.under(movers, withdrawn)
        # A blank surface could have come closer unseen, so it keeps its marks but needs still texture for a depth.
        certain = grow(frames.still, _STILL_RADIUS) & (memory.disparity < self._geometry.max_disparity)
        certain &= memory.travel_left > (1 - _CERTAIN_SHARE) * self._travel_m
        filled = _with_held(fresh, memory, (memory.travel_left > 0) & ~fresh.marked, certain, settings)
        # Behind what has left there may be anything. No ray is cast there, but it does not block the way.
        uncovered = withdrawn & ~filled.marked & (self._scene.travel_left > 0)
        bounded = np.isinf(fresh.nearest) & (self._scene.room > 0) & ~withdrawn
        nearest = np.divide(1, self._scene.room, out=np.where(uncovered, 0, fresh.nearest), where=bounded)
        return replace(filled, nearest=nearest, clears=filled.clears & ~uncovered & ~bounded)

    def _with_too_near(self, fresh: Estimate, settings: Settings) -> Estimate:
        too_near = (self._scene.known_disparity() >= self._geometry.max_disparity) & ~fresh.marked
        if fresh.marked.any() and np.count_nonzero(too_near) > _MIN_TOO_NEAR_SHARE * too_near.size:
            return _with_held(fresh, self._scene, too_near, False, settings)
        return fresh

    def _step_to(self, pose: np.ndarray) -> bool:
        """Move what is remembered to where it is seen from `pose`, unless that is too close to matter."""
        geometry, back = self._geometry, np.linalg.solve(self._pose, pose)
        travel_m, turn = travel_and_turn(back)
        if travel_m < _STEP_TRAVEL * geometry.near_m and turn * geometry.view.grid_K[0, 0] < _STEP_PX:
            return False
        layer = self._scene.under(self._movers, self._movers.travel_left > 0)
        # A near thing grows over what is beside it, so each pixel looks for its source at its neighbours' nearest.
        nearby = cv2.dilate(layer.disparity, _NEIGHBOURS)
        self._scene, self._pose = _Layer(_moved(layer.planes, nearby, pixel_warp(back, geometry), travel_m)), pose
        return True


def _with_held(
    fresh: Estimate, memory: _Layer, held: np.ndarray, certain: np.ndarray | bool, settings: Settings
) -> Estimate:
    disparity = np.where(fresh.marked, fresh.disparity, memory.disparity)
    confidence = np.where(held, memory.confidence * certain, fresh.confidence)
    kept, marked = confidence >= settings.min_confidence, fresh.marked | held
    return replace(
        fresh,
        disparity=disparity,
        confidence=confidence,
        kept=kept,
        marked=marked,
        clears=fresh.clears & ~held,
        held=held,
    )


@kernel(error_model="numpy")
def _moved(planes: np.ndarray, disparity: np.ndarray, warp: np.ndarray, travel_m: float) -> np.ndarray:
    """A layer's planes as seen from a new place. `warp` leads from there back to the old one."""
    moved, (height, width) = np.zeros_like(planes), disparity.shape
    for y in range(height):
        for x in range(width):
            u, v, _ = warped(x, y, warp, max(disparity[y, x], np.float32(0)))
            if -0.5 < u < width - 0.5 and -0.5 < v < height - 0.5:
                column, row = np.uint32(u + 0.5), np.uint32(v + 0.5)
                was = planes[1, row, column]
                ahead = warp[2, 0] * x + warp[2, 1] * y + warp[2, 2]
                moved[0, y, x], moved[2, y, x] = planes[0, row, column], planes[2, row, column]
                moved[1, y, x] = was * ahead / max(1 - was * warp[2, 3], 0.1)
                moved[3, y, x] = max(planes[3, row, column] - travel_m, 0)
                room = planes[4, row, column]
                moved[4, y, x] = max(room - warp[2, 3], 0) / ahead if room else 0
    return moved
