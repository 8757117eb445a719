"""What the two cameras saw over a frame's interval, as physical quantities on the matching grid."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from bicmp_core.calibration.rectification import Rectification
from bicmp_core.errors import InputError
from bicmp_core.inputs.interval import event_sums, log_change
from bicmp_core.messages.frames import Frame
from bicmp_core.pipeline import activity, thresholds
from bicmp_core.pipeline.activity import EventActivity, FrameActivity
from bicmp_core.pipeline.cells import Edges
from bicmp_core.pipeline.pairing import Pair
from bicmp_core.pipeline.tuning.correction import deskew


@dataclass(frozen=True)
class Observation:
    """Arrays are (H, W), and float32 unless stated."""

    visible: np.ndarray  # bool: lies in the view and shows the scene
    image: np.ndarray  # (H, W, 3) uint8 BGR
    grey: np.ndarray  # grey levels, smoothed
    change: np.ndarray | None  # of log brightness since the reference frame, if there is one
    sums: np.ndarray  # (H, W, 4) `event_sums`, on the event camera's side of the grid
    counted: dict[str, np.ndarray]  # as in `Pair`
    event_count: int
    events: EventActivity
    frames: FrameActivity | None  # None without a reference frame
    dark: float  # share of the frame
    saturated: float
    repeated: bool  # as in `Pair`
    since_ns: int  # the reference frame's stamp, or without one the frame's own

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.grey, self.visible)

    @property
    def exposed(self) -> bool:
        return 1 - self.dark - self.saturated >= thresholds.MIN_EXPOSED_SHARE

    @property
    def live(self) -> bool:
        """Whether the frame shows something, and is new."""
        return self.exposed and not self.repeated

    @property
    def measurable(self) -> bool:
        """Whether both cameras saw motion. The network would answer noise with invented depth."""
        return self.live and self.events.moving and (self.frames is None or self.frames.moving)


class Observer:
    def __init__(self, view: Rectification, body_mask: np.ndarray | None) -> None:
        """`body_mask` is a raw frame, 0 on the robot."""
        self._view, self._turned = view, lru_cache(2)(view.turned)
        self._rectified: WeakKeyDictionary[Frame, np.ndarray] = WeakKeyDictionary()
        pixels = (view.grid_rays @ view.K.T)[..., :2]
        in_view = ((pixels > -view.stride) & (pixels < np.add(view.size, view.stride - 1))).all(-1)
        self.visible = view.frame_valid & in_view
        if body_mask is not None:
            self.visible &= view.frame_to_grid(np.where(body_mask, 255, 0).astype(np.uint8)) == 255
            if not self.visible[::4, ::4].any():
                raise InputError("body_mask leaves nothing of the view: the robot should be black, and the rest white")

    def observe(self, pair: Pair) -> Observation:
        view, image = self._view, self._on_grid(pair.frame)
        grey, history, correction = activity.smooth_grey(image), pair.history, pair.correction
        assert history

        def sums_since(start_ns: int, binning: int = view.event_binning) -> np.ndarray:
            margin_ns = abs(correction.readout_ns) // 2
            events = history.between(start_ns - margin_ns, pair.end_ns + margin_ns)
            if margin_ns:
                events = deskew(events, start_ns, pair.end_ns, correction.readout_ns * view.event_readout_shares)
            sums = event_sums(events, start_ns, pair.end_ns, view.rig.event.size, binning)
            return sums * np.array([-1, -1, -1, 1], np.float32) if correction.inverted else sums

        def frames_since(reference: Frame | None) -> FrameActivity | None:
            if reference is None:
                return None
            return activity.in_frames(grey, activity.smooth_grey(self._on_grid(reference)), self.visible)

        (start_ns, reference), *shorter = pair.starts
        sums, frames = sums_since(start_ns), frames_since(reference)
        events = activity.in_events(sums[..., 0] * view.event_binning**2)
        if frames and frames.moving and not events.moving:  # binning can average a fine texture into noise
            events = activity.in_events(sums_since(start_ns, binning=1)[..., 0])
        # One walker before a parked rig makes few events in all, and a long interval would smear it into a ghost.
        busy = (start for start in shorter if activity.is_busy(sums_since(start[0])[..., 3]))
        if events.moving and frames and frames.mostly_still and (start := next(busy, None)):
            start_ns, reference = start
            sums, frames = sums_since(start_ns), frames_since(reference)
        change = log_change(image, self._on_grid(reference)) if reference else None
        dark, saturated = activity.clipped_shares(grey, self.visible)
        return Observation(
            visible=self.visible,
            image=image,
            grey=grey,
            change=change,
            sums=self._turned(correction.mount).events_to_grid(sums),
            counted=pair.counted,
            event_count=history.buffer.index(pair.end_ns) - history.buffer.index(start_ns),
            events=events,
            frames=frames,
            dark=dark,
            saturated=saturated,
            repeated=pair.repeated,
            since_ns=(reference or pair.frame).stamp_ns,
        )

    def _on_grid(self, frame: Frame) -> np.ndarray:
        """Rectified once, whether as the frame or as a later one's reference, and never if it is neither."""
        if frame not in self._rectified:
            self._rectified[frame] = self._view.frame_to_grid(frame.image)
        return self._rectified[frame]
