"""Made-up frames, so that compiling and allocating are over before a real one comes. They would stop the clouds."""

import cv2
import numpy as np

from bicmp_core.calibration.rig import Camera, Rig, camera_matrix
from bicmp_core.events.batch import Events
from bicmp_core.events.encode import Evt3Encoder, encode_array
from bicmp_core.messages.frames import Frame
from bicmp_core.messages.types import EVENT_ARRAY, EVENT_PACKET
from bicmp_core.outputs import topics
from bicmp_core.pipeline.geometry import plan_geometry
from bicmp_core.pipeline.stereo import StereoPipeline
from bicmp_core.pipeline.tuning.warm_up import warm_up_tuning
from bicmp_core.runtime import Backend
from bicmp_core.settings import Settings

_START_NS, _STEP_NS = 10**9, 50_000_000
_PATCH_PX, _SLIDE_PX, _DISPARITY_PX = 6, 2, 16
_EVENTS_PER_CHANGE = 3
_CAMERA = Camera("ideal", (160, 128), camera_matrix(128, 128, 79.5, 63.5))
_IDEAL_RIG = Rig(_CAMERA, _CAMERA, np.eye(3), np.array([-0.1, 0, 0]))


class _Wall(Backend):
    """Knows the answer, so that every later step is reached whatever the model."""

    name = "wall"

    def _run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        ones = np.ones((1, 1, *inputs["frame"].shape[1:]), np.float32)
        return [ones * (_DISPARITY_PX / self.model.card.recipe.stride), ones]

    def close(self) -> None:
        pass


def warm_up(pipeline: StereoPipeline) -> None:
    """Works on other pipelines, so `pipeline` itself sees nothing."""
    backend, settings = pipeline.backend, Settings(tune=False)
    warm_up_tuning(pipeline.view)
    _slide_past_a_wall(StereoPipeline(pipeline.geometry, backend, settings), frames=2, as_packets=False)
    ideal = plan_geometry(_IDEAL_RIG, settings, backend.model.card, on_gpu=False)
    _slide_past_a_wall(
        StereoPipeline(ideal, _Wall(backend.model, backend.options), settings), frames=8, as_packets=True
    )


def _slide_past_a_wall(pipeline: StereoPipeline, frames: int, as_packets: bool) -> None:
    rig, size = pipeline.view.rig, pipeline.view.rig.event.size
    patches = np.random.default_rng(0).choice(
        np.array([64, 192], np.uint8), [side // _PATCH_PX + 1 for side in size[::-1]]
    )
    wall, encoder = cv2.resize(patches, size, interpolation=cv2.INTER_NEAREST), Evt3Encoder(size)
    for step in range(frames + 1):  # a frame waits for events from after it
        start_ns, end_ns = _START_NS + step * _STEP_NS, _START_NS + (step + 1) * _STEP_NS
        before, wall = wall, np.roll(wall, -_SLIDE_PX, axis=1)
        change = np.roll(wall.astype(np.int16) - before, -_DISPARITY_PX, axis=1)
        y, x = (np.tile(axis, _EVENTS_PER_CHANGE).astype(np.uint16) for axis in np.nonzero(change))
        times = start_ns + np.linspace(0, _STEP_NS - 1000, len(x)).astype(np.int64)
        events = Events(x, y, times, (change[y, x] > 0).astype(np.uint8))
        if as_packets:
            pipeline.add_events(encoder.encode(events, start_ns, end_ns), EVENT_PACKET, end_ns)
        else:
            pipeline.add_events(encode_array(events, start_ns, size), EVENT_ARRAY, end_ns)
        pipeline.add_odometry(end_ns, np.eye(4))
        for result in pipeline.results():
            for name in topics.TOPIC_TYPES:
                topics.serialize(name, result, "")
        pipeline.add_frame(Frame(end_ns, "", cv2.resize(np.dstack([wall] * 3), rig.frame.size)), end_ns)
