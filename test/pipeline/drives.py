"""A simulated robot with the shipped model and default settings, and what its clouds tell a costmap."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from bicmp_core.calibration.rig import camera_matrix, rigid
from bicmp_core.events.batch import Events
from bicmp_core.offline.playback import play
from bicmp_core.pipeline.factory import open_pipeline
from bicmp_core.pipeline.result import Result
from bicmp_core.settings import Settings
from bicmp_core.simulator.chance import rotation
from bicmp_core.simulator.recording import EPOCH_NS, as_messages, calibration_of
from bicmp_core.simulator.render import Renderer
from bicmp_core.simulator.rig import SimulatedFrame, SimulatedRig
from bicmp_core.simulator.scene import Body, Paint, Pinhole, Pose, Scene, Shape

CAMERA = Pinhole.centred((384, 288), 300)
RIG = SimulatedRig(CAMERA, CAMERA, baseline_m=0.2)  # measures from 0.48 m
HEIGHT_M, HALF_LANE_M = 0.4, 0.3
TO_ODOM = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0, 0, HEIGHT_M]))  # x ahead, z up
_ON_ITS_SIDE = rotation((0, 0, np.pi / 2))


def textured(distance_m, shade=0.0, angle=0.3):
    return Paint((shade, 0, 0), texels_per_m=(CAMERA.focal / distance_m / 1.5,) * 2, angle=angle)


def plain(shade):
    return Paint((shade, 0, 0), contrasts=(0.01, 0.01))


def floor(paint=None):
    return Body(Shape.PATCH, (0, HEIGHT_M, 0), (50, 50, 1), paint or textured(2, angle=1), rotation((np.pi / 2, 0, 0)))


def wall(z, paint=None):
    return Body(Shape.PATCH, (0, 0, z), (50, 50, 1), paint or textured(z))


def block(x, z, size, paint, lift=0.0, velocity=(0, 0, 0)):
    """Width, height and thickness; `z` is its front and `lift` its bottom above the floor."""
    half = np.divide(size, 2)
    return Body(Shape.BOX, (x, HEIGHT_M - lift - half[1], z + half[2]), half, paint, velocity=np.array(velocity))


def ahead(speed=0.4, until_s=np.inf, again_s=np.inf):
    """Straight on, rocking a little as wheels do."""

    def path(seconds):
        z = speed * (min(seconds, until_s) + max(seconds - again_s, 0))
        return Pose((0, 0, z), rotation((0.001 * np.sin(40 * z), 0.003 * np.sin(9 * z), 0)))

    return path


@dataclass
class Moment:
    """One frame's result beside the truth. Images are (H, W) and depths are metres."""

    seconds: float
    result: Result
    truth: np.ndarray
    obstacle: np.ndarray

    @property
    def state(self):
        return self.result.status.state.name

    def pixels_of(self, points):
        x, y = np.rint((points @ self.result.view.K.T)[:, :2] / points[:, 2:]).astype(int).T
        return y.clip(0, self.truth.shape[0] - 1), x.clip(0, self.truth.shape[1] - 1)

    @cached_property
    def marks(self):
        """Those in the robot's way."""
        points = self.result.points if self.result.points is not None else np.zeros((0, 3))
        return points[(np.abs(points[:, 0]) < HALF_LANE_M) & (points[:, 1] < HEIGHT_M - 0.12) & (points[:, 2] < 3)]

    @property
    def marked(self):
        front = np.median(self.truth[self.obstacle])
        return np.count_nonzero(np.abs(self.marks[:, 2] / front - 1) < 0.12) >= 3

    @property
    def phantom(self):
        nearby = cv2.erode(self.truth, np.ones((41, 41), np.uint8))
        return np.count_nonzero(self.marks[:, 2] < 0.75 * nearby[self.pixels_of(self.marks)]) >= 3

    @cached_property
    def _inside(self):
        return cv2.erode(self.obstacle.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)

    @property
    def cleared_through(self):
        rays = self.result.clearing_points
        if rays is None:
            return False
        pixels = self.pixels_of(rays)
        return np.count_nonzero(self._inside[pixels] & (rays[:, 2] > self.truth[pixels] + 0.05)) > 2

    @property
    def too_far(self):
        """The share of the obstacle that the depth image puts well behind itself."""
        return np.mean((self.result.depth > 1.2 * self.truth)[self._inside]) if self._inside.any() else 0.0


def drive(surroundings, obstacles, path, seconds, stacked=False, expose=None, waits_s=0.0, odometry=False):
    """Every frame's `Moment`. Obstacles move only after `waits_s`. `expose` takes a frame's time and its image."""
    calibration, size = calibration_of(RIG), CAMERA.size
    pose = (lambda t: Pose(path(t).position, path(t).rotation @ _ON_ITS_SIDE)) if stacked else path
    waiting = [replace(body, velocity=np.zeros(3)) for body in obstacles]
    acts = [(Scene((*surroundings, *waiting)), waits_s), (Scene((*surroundings, *obstacles)), seconds + 0.02)]
    recorded = record_acts(RIG, pose, acts)
    empty, turn = Renderer(Scene(tuple(surroundings))), _upright if stacked else lambda image: image
    if stacked:
        size = size[::-1]
        K = camera_matrix(CAMERA.focal, CAMERA.focal, *CAMERA.centre[::-1])
        frame, event = (replace(camera, size=size, K=K) for camera in (calibration.frame, calibration.event))
        calibration = replace(calibration, frame=frame, event=event, translation=np.array([0, -RIG.baseline_m, 0]))
    frames = {}
    for index, item in enumerate(recorded):
        if isinstance(item, SimulatedFrame):
            image = turn(expose(item.stamp_ns * 1e-9, item.image) if expose else item.image)
            frames[EPOCH_NS + item.stamp_ns] = recorded[index] = replace(item, image=image, depth=turn(item.depth))
        elif stacked:
            recorded[index] = Events(size[0] - 1 - item.y, item.x, item.t, item.p)

    def moment(result):
        seconds, truth = (result.stamp_ns - EPOCH_NS) / 1e9, frames[result.stamp_ns].depth
        behind = turn(empty.render(CAMERA, pose(seconds), seconds, colour=False)[1])
        return Moment(seconds, result, truth, truth < 0.999 * behind)

    pipeline = open_pipeline(calibration, Settings())
    for step in range(round(50 * seconds) + 2 if odometry else 0):  # the wheels know nothing of the rocking
        reported = path(step / 50)
        camera = rigid(reported.rotation if odometry == "turns too" else np.eye(3), 1.02 * np.array(reported.position))
        pipeline.add_odometry(EPOCH_NS + step * 20_000_000, TO_ODOM @ camera)
    try:
        return [moment(result) for result in play(pipeline, as_messages(recorded, size, "evt3"))]
    finally:
        pipeline.close()


def record_acts(rig, path, acts):
    """Each act is a scene and the second at which it ends. Its bodies start moving as it begins."""
    recorded, start_s = [], 0.0
    for scene, end_s in acts:
        start_ns = round(start_s * 1e9)
        for item in rig.record(scene, lambda s, start_s=start_s: path(start_s + s), end_s - start_s, seed=start_ns):
            is_frame = isinstance(item, SimulatedFrame)
            recorded.append(
                replace(item, stamp_ns=item.stamp_ns + start_ns) if is_frame else replace(item, t=item.t + start_ns)
            )
        start_s = end_s
    return recorded


def _upright(image):
    return cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)


def since(moments, seconds):
    return [moment for moment in moments if moment.seconds > seconds]


def share(moments, quality):
    return np.mean([getattr(moment, quality) for moment in moments])
