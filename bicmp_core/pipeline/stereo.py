"""The pipeline's one entry point. `StereoPipeline.finish` is a frame's path."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np

from bicmp_core.events.batch import Events
from bicmp_core.events.buffer import MAX_BUFFERED_EVENTS_OFFLINE
from bicmp_core.events.clock import Sync
from bicmp_core.events.stream import EventStream
from bicmp_core.inputs.count import CountInputs
from bicmp_core.messages.frames import Frame
from bicmp_core.pipeline.cross_check import cross_check, within_doubt
from bicmp_core.pipeline.decision import decide
from bicmp_core.pipeline.estimate import Estimate
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.hold import Hold
from bicmp_core.pipeline.mark_memory import MarkMemory
from bicmp_core.pipeline.matching import match
from bicmp_core.pipeline.observation import Observation, Observer
from bicmp_core.pipeline.odometry import Odometry
from bicmp_core.pipeline.pairing import Pair, Pairing
from bicmp_core.pipeline.pose_log import PoseLog
from bicmp_core.pipeline.result import Result
from bicmp_core.pipeline.status import State, Status
from bicmp_core.pipeline.steadiness import Steadiness
from bicmp_core.pipeline.tracking import Tracker, Tracks
from bicmp_core.pipeline.tuning.doubt import NO_DOUBT, UNLOCKED, Doubt
from bicmp_core.pipeline.tuning.tuner import Tuner
from bicmp_core.runtime import Backend, BackendError
from bicmp_core.settings import Settings


class StereoPipeline:
    """Takes events and frames, and gives one `Result` for each frame.

    Intake (`add_events`, `add_frame`), `prepare` and `finish` may each have a thread of their own. Arrival times may
    come from any one clock. `settings` may be replaced at any time, and the live ones then take effect.
    """

    def __init__(
        self, geometry: Geometry, backend: Backend, settings: Settings, body_mask: np.ndarray | None = None
    ) -> None:
        self.geometry, self.backend, self.settings = geometry, backend, settings
        self.view, self.near_m = geometry.view, geometry.near_m
        recipe = backend.model.card.recipe

        @lru_cache(1)
        def counter(mount: tuple[float, ...]) -> CountInputs:
            return CountInputs(self.view.turned(mount).event_table(), self.view.grid_size, recipe)

        self.tuner = Tuner(
            self.view, (-geometry.max_disparity / 4, geometry.max_disparity * 5 / 4), settings.readout_time
        )
        self._stream = event_stream(self.view.rig.event.size, settings, recipe.stack_events)
        self._pairing = Pairing(self._stream, self.tuner.correction, counter if recipe.kind == "count" else None)
        self._reported, self._frozen_doubt = PoseLog(), NO_DOUBT
        self.observer = Observer(self.view, body_mask)
        self._marks = MarkMemory(geometry)  # like a costmap, it outlasts a camera's restart
        self._forget(sequence=0)
        self._lock = threading.Lock()

    def prepare(self, newest: bool = False) -> Pair | None:
        """Pair the oldest frame that is ready with its events, or the newest, skipping the others."""
        with self._lock:
            pair = self._pairing.next_pair(newest)
            return pair and replace(pair, reported_pose=self._reported.at(pair.exposure_ns))

    def finish(self, pair: Pair, after: Future | None = None) -> Result:
        """The rest of a frame's path. Give it the pairs in the order they were prepared.

        Two threads may overlap here, if `after` is the other one's work on the pair before.
        """
        geometry, settings = self.geometry, self.settings

        def publish(status: Status, estimate: Estimate | None = None) -> Result:
            published = estimate if estimate and estimate.marked.any() else None
            return Result(pair.frame, pair.arrival_ns, status, geometry, settings, published, pair.exposure_ns)

        try:
            if pair.status.state is not State.WORKING:
                return publish(pair.status)
            observation = self.observer.observe(pair)
            estimate = match(observation, self.backend, geometry)
        except BackendError as error:
            return publish(replace(pair.status, state=State.BACKEND_FAILED, reason=str(error)))
        finally:
            wait([after] if after else [])  # from here on, each frame builds on the last
        if pair.sequence != self._sequence:
            self._forget(pair.sequence)
        tracks = self._tracker.follow(observation.grey)
        doubt = self._tune(pair, observation, tracks) if settings.tune else self._frozen_doubt
        if settings.min_confidence:  # 0 asks for the network's raw estimate
            viewpoints = self._odometry.locate(pair, observation.grey, tracks)
            estimate = cross_check(estimate, observation, viewpoints, geometry, settings.min_confidence)
            estimate = within_doubt(estimate, doubt)
            estimate = self._steadiness.weigh(estimate, viewpoints, settings.min_confidence)
            estimate = self._hold.fill(estimate, observation, viewpoints, settings)
        status, pose = decide(pair.status, observation, estimate, geometry), pair.reported_pose
        if status.state is not State.WAY_UNSEEN:
            estimate = self._marks.spare(estimate, pose, pair.frame.stamp_ns)
        result = publish(status, estimate)
        if pose is not None and result.points is not None:
            self._marks.remember(result.points, pose)
        return result

    def _forget(self, sequence: int) -> None:
        self._sequence, self._tracker = sequence, Tracker(self.observer.visible)
        self._odometry, self._hold = Odometry(self.geometry), Hold(self.geometry)
        self._steadiness = Steadiness(self.geometry)

    def _tune(self, pair: Pair, observation: Observation, tracks: Tracks) -> Doubt:
        doubt = self.tuner.follow(pair, observation, tracks)
        self._frozen_doubt = doubt if doubt is UNLOCKED else NO_DOUBT  # freezing does not make a lost timing right
        with self._lock:
            self._pairing.retune(pair, self.tuner.correction)
        return doubt

    def results(self) -> Iterator[Result]:
        """Prepare and finish every frame that is ready, on the caller's thread."""
        return map(self.finish, iter(self.prepare, None))

    def add_events(self, data: bytes, type_name: str, arrival_ns: int) -> None:
        """Take a serialised EventPacket or EventArray."""
        with self._lock:
            self._stream.add(data, type_name, arrival_ns)
            self._pairing.note_events(arrival_ns)

    def add_decoded_events(self, events: Events, until_ns: int) -> None:
        """Take all the events up to `until_ns` that came since the last call, already on the frames' clock."""
        with self._lock:
            self._stream.add_events(events, until_ns)
            self._pairing.note_events(until_ns)

    def add_triggers(self, data: bytes, type_name: str) -> None:
        """Take a serialised message of a driver that has a topic for triggers."""
        with self._lock:
            self._stream.add_triggers(data, type_name)

    def add_frame(self, frame: Frame, arrival_ns: int) -> None:
        """The pipeline keeps the image for a while, so do not write to it again."""
        self.view.rig.frame.require_size((frame.image.shape[1], frame.image.shape[0]), "frames")
        with self._lock:
            self._pairing.add_frame(frame, arrival_ns)

    def add_odometry(self, stamp_ns: int, pose: np.ndarray) -> None:
        """Take the (4, 4) pose of the frame camera's optical frame in a fixed frame. It helps, but is never needed."""
        with self._lock:
            self._reported.add(stamp_ns, pose)

    def set_offline(self) -> None:
        """The input is a file, so spend memory on a high event rate and shed nothing."""
        self._stream.buffer.max_events = MAX_BUFFERED_EVENTS_OFFLINE

    def end(self) -> None:
        """The input is over: frames that still wait for their events become ready."""
        with self._lock:
            self._pairing.end()

    @property
    def ready(self) -> bool:
        """Whether `prepare` has a frame to work on."""
        with self._lock:
            return self._pairing.ready

    def silence(self, now_ns: int) -> Status | None:
        """A dead camera brings no results, so ask this on a timer."""
        with self._lock:
            return self._pairing.silence(now_ns)

    @property
    def frames_skipped(self) -> int:
        return self._pairing.skipped

    @property
    def description(self) -> str:
        """What runs and why, and what it can measure."""
        backend, (width, height) = self.backend, self.view.size
        return (
            f"{backend.model.card.name} on {backend.name} ({backend.reason}); output {width}x{height}, "
            f"baseline {self.view.baseline_m:.3f} m, nothing nearer than {self.near_m:.2f} m"
        )

    @property
    def warning(self) -> str:
        """What the pipeline works round, and someone should still put right."""
        estimates = self.tuner.estimates
        turned = f"the event camera has turned by {estimates.mount}: stiffen the mount and calibrate again"
        return turned if estimates.mount_moved else ""

    def diagnostics(self) -> dict[str, Any]:
        with self._lock:
            stream, pairing = self._stream, self._pairing
            uncorrected = stream.drifting and not self.settings.tune
            return {
                "model": self.backend.model.card.name,
                "backend": self.backend.name,
                "output_size": "{}x{}".format(*self.view.size),
                "near_m": round(self.near_m, 2),
                "frames_skipped": pairing.skipped,
                "frames_late": pairing.late,
                "time_jumps": pairing.time_jumps,
                "clock_mode": stream.clock_mode + (": drift is not corrected" if uncorrected else ""),
                "clock_offset_s": stream.offset_ns * 1e-9,
                "clock_skew_ppm": round(stream.skew_ppm, 1),
                **asdict(self.tuner.estimates),
                **asdict(stream.counters),
                "last_event_fault": stream.fault,
            }

    def close(self) -> None:
        self.backend.close()


def event_stream(size: tuple[int, int], settings: Settings, keep_events: int = 0) -> EventStream:
    sync = Sync(
        clock=settings.clock,
        time_offset_ns=round(settings.time_offset * 1e9),
        trigger=settings.trigger,
        trigger_channel=settings.trigger_channel,
        trigger_offset_ns=round(settings.trigger_offset * 1e9),
    )
    return EventStream(size, sync, settings.hot_pixel_filter, keep_events=keep_events)
