"""Training samples: one moment of a random rig in a random scene, as network inputs with exact disparity."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from bicmp_core.events.batch import Events
from bicmp_core.inputs.count import count_inputs
from bicmp_core.inputs.frame import frame_input
from bicmp_core.inputs.interval import MAX_INTERVAL_NS, event_sums, interval_inputs, log_change
from bicmp_core.model.card import Recipe
from bicmp_core.simulator.chance import log_uniform, rotation
from bicmp_core.simulator.palette import Palette
from bicmp_core.simulator.random_scenes import random_scene
from bicmp_core.simulator.render import Renderer
from bicmp_core.simulator.rig import SimulatedRig, Trajectory
from bicmp_core.simulator.scene import Body, Pinhole, Pose, Scene, Shape
from bicmp_core.simulator.sensors import EventSensor, EventTraits, FrameTraits, MeasuredSensor

SCENES_VERSION = 5  # raise it with any change to what a seed gives, so that no cache of samples goes stale


@dataclass(frozen=True)
class Moment:
    """What a rectified rig holds at one frame, at full resolution. The interval starts at 0 ns."""

    frame: np.ndarray  # (H, W, 3) uint8 BGR
    reference: np.ndarray  # the frame at the start of the interval
    events: Events  # not sorted by time
    interval_ns: int
    disparity: np.ndarray  # (H, W) float32 pixels, 0 where unknown


def random_moment(rng: np.random.Generator, size: tuple[int, int], sensor: MeasuredSensor | None = None) -> Moment:
    interval_ns = int(log_uniform(rng, 25e6, MAX_INTERVAL_NS))
    seconds = interval_ns * 1e-9
    rig = _random_rig(rng, size, seconds)
    if sensor:
        rig = dataclasses.replace(rig, event_traits=sensor.shape(rig.event_traits, seconds, rng))
    camera, parked = rig.frame_camera, rng.random() < 0.14
    scene = random_scene(rng, camera, rig.baseline_m)
    if rng.random() < (0.4 if parked else 0.1):  # far away for this rig, so that outlines are no steps in disparity
        rig = dataclasses.replace(rig, baseline_m=rig.baseline_m * log_uniform(rng, 0.005, 0.2))
    renderer = Renderer(_with_movers(rng, scene, rig, seconds) if parked else scene)

    travel_px = log_uniform(rng, 2, 22) if rng.random() < 0.85 else log_uniform(rng, 0.4, 45)
    thumbnail = Pinhole((size[0] // 8, size[1] // 8), camera.focal / 8, (camera.centre[0] / 8, camera.centre[1] / 8))
    near_m = np.percentile(renderer.render(thumbnail, Pose(), 0, colour=False)[1].clip(max=100), 20)
    path = _random_path(rng, camera.focal, 0 if parked else travel_px, seconds, float(near_m))
    if rng.random() < 0.04:
        path = _halted(path, -seconds * rng.uniform(0, 0.8))

    events = _sense(rng, rig, renderer, path, interval_ns, steps=4 if travel_px < 11 and not parked else 8)
    (radiance, depth), (before, _) = (rig.frame_view(renderer, path, time) for time in (0, -seconds))
    if rng.random() < 0.25:  # an auto-exposure step
        before[..., 0] += rng.normal(0, 0.15)
    metered = dataclasses.replace(rig.frame_traits, gain=rig.frame_traits.gain * np.exp(-0.7 * radiance[..., 0].mean()))
    frame, reference = (metered.expose(view, rng) for view in (radiance, before))
    disparity = np.maximum(camera.focal * rig.baseline_m / depth, 0.01, dtype=np.float32)
    moment = Moment(frame, reference, events, interval_ns, disparity)
    return _with_borders(rng, moment) if rng.random() < 0.3 else moment


def _random_rig(rng: np.random.Generator, size: tuple[int, int], interval_s: float) -> SimulatedRig:
    centre = np.array(size) / 2 + rng.uniform(-1, 1, 2) * (130, 110)  # as if cut from a larger image
    camera = Pinhole(size, log_uniform(rng, 250, 900), (centre[0], centre[1]))
    row_error = np.clip(rng.normal(0, 0.4), -1, 1)
    event_camera = dataclasses.replace(camera, centre=(centre[0], centre[1] + row_error))
    frames, shutter = FrameTraits.random(rng), rng.random()
    if shutter < 0.1:
        frames = dataclasses.replace(frames, exposure_s=interval_s * rng.uniform(0.15, 0.7))
    elif shutter < 0.2:
        frames = dataclasses.replace(frames, readout_s=min(log_uniform(rng, 0.003, 0.025), 0.4 * interval_s))
    return SimulatedRig(camera, event_camera, 0.12, frames, EventTraits.random(rng))


def _random_path(rng: np.random.Generator, focal: float, travel_px: float, seconds: float, near_m: float) -> Trajectory:
    """A curved path that reaches the origin at time 0, on which things at `near_m` move by about `travel_px`."""
    turn, move = rng.normal(0, (1, 1, 0.7)), rng.normal(0, (1, 1, 1.5))
    gait, unsteady = rng.random(), 0.2 * rng.random()
    if gait < 0.45:  # driving or walking, mostly forward and often dead straight
        steering = log_uniform(rng, 0.02, 0.8)
        ahead = 3 * focal / 500 * (1 if rng.random() < 0.92 else -1)
        turn, move = turn * steering * (0.5, 1, 0.2), np.array([0.1 * move[0], 0.1 * move[1], ahead])
        unsteady *= steering
    elif gait < 0.8:  # looking around
        move *= 0.15
    lever = 200 / focal  # image motion from roll or advance, at a typical distance from the centre
    scale = travel_px / focal / np.linalg.norm(np.concatenate([turn, move]) * np.tile((1, 1, lever), 2))
    turn, move = turn * scale, move * scale * near_m
    swerve = rng.normal(0, unsteady * travel_px / focal, 3)

    def path(time: float) -> Pose:
        share = time / seconds
        return Pose(move * share, rotation(turn * share + swerve * share * (share + 1)))

    return path


def _halted(path: Trajectory, stop_s: float) -> Trajectory:
    return lambda time: path(min(time - stop_s, 0))


def _with_movers(rng: np.random.Generator, scene: Scene, rig: SimulatedRig, seconds: float) -> Scene:
    """Add things that move, some only a few pixels in size: before a parked rig they are all that can be measured."""
    camera, palette, movers = rig.frame_camera, Palette(rng), []
    depth = Renderer(scene).render(camera, Pose(), 0, colour=False)[1].clip(max=30)
    usual_px = log_uniform(rng, 2.5, 60)
    for _ in range(int(log_uniform(rng, 1, 24))):
        x, y = rng.integers(camera.size)
        distance = depth[y, x] * (0.98 - 0.5 * rng.random() ** 2)
        m_per_px = distance / camera.focal
        half_size = usual_px * np.exp(rng.normal(0, 0.5, 3)) * (1, 1, 0.4) * m_per_px
        velocity = rng.normal(0, (1, 0.5, 0.5)) * log_uniform(rng, 1.5, 26) * m_per_px / seconds
        shape = Shape(int(rng.choice([Shape.CUTOUT, Shape.BOX, Shape.ELLIPSOID])))
        paint, axes = palette.paint(1 / m_per_px), rotation(rng.normal(0, 0.3, 3))
        movers.append(Body(shape, camera.ray(x, y) * distance, half_size, paint, axes, velocity))
    return dataclasses.replace(scene, bodies=(*scene.bodies, *movers))


def _sense(
    rng: np.random.Generator, rig: SimulatedRig, renderer: Renderer, path: Trajectory, interval_ns: int, steps: int
) -> Events:
    clock_error_s = np.clip(rng.normal(0, rng.choice([0.0003, 0.0015])), -0.1e-9 * interval_ns, 0.1e-9 * interval_ns)
    flicker = log_uniform(rng, 0.02, 0.2) * (rng.random() < 0.08)

    def view(t_ns: int) -> np.ndarray:
        seen = rig.event_view(renderer, path, (t_ns - interval_ns) * 1e-9 + clock_error_s)
        return seen + np.float32(flicker * rng.uniform(-1, 1))

    # One step ahead of the interval leaves each pixel's memory where motion would have left it.
    warm_up_ns = -int(interval_ns * rng.uniform(0.3, 0.8))
    sensor = EventSensor(rig.event_traits, view(warm_up_ns), warm_up_ns, rng)
    batches = [sensor.sense(view(t_ns), t_ns) for t_ns in np.linspace(0, interval_ns, steps + 1).astype(int)][1:]
    events = Events(*(np.concatenate([getattr(batch, name) for batch in batches]) for name in "xytp"))
    if rng.random() < 0.05:  # a lost packet
        return events[np.abs(events.t - rng.uniform(0, interval_ns)) > 2_000_000]
    return events


def _with_borders(rng: np.random.Generator, moment: Moment) -> Moment:
    """Blank the margins, as rectification and padding do."""
    height, width = moment.disparity.shape
    frame_sees, event_sees = np.zeros((2, height, width), bool)
    for sees in (frame_sees, event_sees):
        left, top, right, bottom = rng.integers(0, min(28, height // 6, width // 6), 4) * (rng.random(4) < 0.5)
        sees[top : height - bottom, left : width - right] = True
    return Moment(
        moment.frame * frame_sees[..., None],
        moment.reference * frame_sees[..., None],
        moment.events[event_sees[moment.events.y, moment.events.x]],
        moment.interval_ns,
        moment.disparity * frame_sees,
    )


def moment_sample(moment: Moment, recipe: Recipe) -> dict[str, np.ndarray]:
    """The recipe's inputs and `disparity`, each (C, H, W) float32 at the network's resolution."""
    height, width = moment.disparity.shape
    stride = recipe.stride
    frame, reference = (
        cv2.resize(image, (width // stride, height // stride), interpolation=cv2.INTER_AREA)
        for image in (moment.frame, moment.reference)
    )
    if recipe.kind == "interval":
        sums = event_sums(moment.events, 0, moment.interval_ns, (width, height), stride)
        inputs = interval_inputs(frame, log_change(frame, reference), sums)
    else:
        events = moment.events[np.argsort(moment.events.t, kind="stable")]
        table = np.arange(width * height, dtype=np.int32).reshape(height, width)
        inputs = {"frame": frame_input(frame), **count_inputs(events, table, (width, height), recipe)}
    # Averaging is exact on a surface, but across an edge it would invent a depth.
    mean = cv2.resize(moment.disparity, frame.shape[1::-1], interpolation=cv2.INTER_AREA)
    corner = moment.disparity[::stride, ::stride]
    return {**inputs, "disparity": np.where(np.abs(mean - corner) < 0.5, mean * (corner > 0), corner)[None] / stride}


@dataclass(frozen=True)
class SimulatedSamples(Sequence):
    """The same seed and index give the same sample."""

    recipe: Recipe
    size: tuple[int, int]  # width and height, in output pixels
    length: int
    seed: int
    sensor: MeasuredSensor | None = None  # else each sample has a random one

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:  # type: ignore[override]
        if not 0 <= index < self.length:
            raise IndexError(index)
        moment = random_moment(np.random.default_rng([self.seed, index]), self.size, self.sensor)
        return moment_sample(moment, self.recipe)
