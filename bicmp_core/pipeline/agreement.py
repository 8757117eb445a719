"""Whether the two cameras tell the same story at a given disparity.

A network always finds some best match. This test does not depend on it having learned when to doubt.
"""

import cv2
import numpy as np

from bicmp_core.kernels import kernel
from bicmp_core.pipeline.activity import gradients
from bicmp_core.pipeline.cells import CELL
from bicmp_core.pipeline.observation import Observation

_BLOCK = 8  # grid pixels; the sides of the grid are multiples of it
_WINDOW = (5, 5)  # blocks over which agreement is measured
_FLOW_WINDOW = (9, 9)  # blocks over which motion is taken to be uniform
_BACKGROUND = (7, 7)  # grid pixels
_OUTLINE = np.ones((5, 5), np.uint8)  # grid pixels
_FAINT = 1e-3  # of the mean energy: below it there is nothing to agree on
_STRONG_CHANGE, _STRONG_SUM = 0.125, 0.5  # log brightness and events per pixel, beyond which more counts for less
_TRUSTED = 0.1  # local agreement from which all of the network's confidence stands


def warp(event_map: np.ndarray, disparity: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A (H, W) map on the event camera's grid as the frame camera would see it; zero where the match is off it."""
    rows = np.repeat(np.arange(disparity.shape[0], dtype=np.float32)[:, None], disparity.shape[1], axis=1)
    return cv2.remap(event_map, np.arange(disparity.shape[1], dtype=np.float32) - disparity, rows, interpolation)


def agreement(
    change: np.ndarray, events: np.ndarray, disparity: np.ndarray, valid: np.ndarray
) -> tuple[float, np.ndarray]:
    """Correlation of the log change with the signed event sums, overall and near each pixel. All are (H, W)."""
    change, warped_events = _softened(change, _STRONG_CHANGE), warp(_softened(events, _STRONG_SUM), disparity)
    frames, events = (_levelled(_detail(values) * valid) for values in (change, warped_events))
    blocks = [_block_means(values) for values in (frames * events, frames * frames, events * events)]
    together, frame_energy, event_energy = (float(values.mean()) for values in blocks)
    scale = np.sqrt(frame_energy * event_energy)
    if not scale:
        return 0.0, np.zeros_like(change)
    near = [cv2.blur(values, _WINDOW) for values in blocks]
    local = near[0] / np.sqrt((near[1] + _FAINT * frame_energy) * (near[2] + _FAINT * event_energy))
    return together / scale, cv2.resize(local, change.shape[::-1])


def overall_agreement(observation: Observation, disparity: np.ndarray, valid: np.ndarray) -> float:
    """`agreement` of an observation, at an (H, W) disparity in grid pixels."""
    change, events = observation.change, observation.sums[..., 0]
    disparity = cv2.dilate(disparity, _OUTLINE)  # what changes on both sides of an outline moves with the nearer one
    if change is None:
        change = likely_change(observation.grey, events, disparity, valid)
    return agreement(change, events, disparity, valid)[0]


def trust(local_agreement: np.ndarray) -> np.ndarray:
    """From 0 to 1: the share of the network's confidence that the cameras bear out."""
    return np.clip(local_agreement / _TRUSTED, 0, 1)


def best_match_near(
    observation: Observation,
    cells: np.ndarray,
    reverse: np.ndarray,
    guess: np.ndarray,
    slack: np.ndarray,
    rival: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the `cells`: the disparity within `slack` of `guess` at which the events fit the change best, that
    correlation, and the one at `rival`. Disparities are grid pixels. Off the sensor, correlation is NaN.

    `reverse` is where the events near the guess should be the reverse of the change.
    """
    found = np.zeros((3, *cells.shape), np.float32)
    if observation.change is not None:
        # Only structure that varies along the row says anything about disparity.
        change, events = (cv2.Sobel(values, -1, 1, 0) for values in (observation.change, observation.sums[..., 0]))
        _match_cells(change, events, cells, reverse, guess, slack, rival, found)
    return found[0], found[1], found[2]


@kernel(error_model="numpy")
def _match_cells(
    change: np.ndarray,
    events: np.ndarray,
    cells: np.ndarray,
    reverse: np.ndarray,
    guess: np.ndarray,
    slack: np.ndarray,
    rival: np.ndarray,
    found: np.ndarray,
) -> None:
    for row, column in np.argwhere(cells):
        first = max(int(guess[row, column] - slack[row, column]) - 1, 0)
        shifts = range(first, int(guess[row, column] + slack[row, column]) + 3)
        sign = -1 if reverse[row, column] else 1
        fits = sign * np.array([_correlation(change, events, row, column, shift) for shift in shifts])
        best = 1 + np.argmax(fits[1:-1])
        before, here, after = fits[best - 1], fits[best], fits[best + 1]
        between = (after - before) / (4 * here - 2 * (before + after)) if here > before and here > after else 0.0
        found[0, row, column], found[1, row, column] = first + best + between, here
        found[2, row, column] = _correlation(change, events, row, column, max(round(rival[row, column]), 0))


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _correlation(change: np.ndarray, events: np.ndarray, row: int, column: int, shift: int) -> float:
    """Over a cell and its eight neighbours."""
    left, right = max(column - 1, 0) * CELL, min((column + 2) * CELL, change.shape[1])
    if left < shift:
        return np.nan
    together = own = other = np.float32(1e-9)
    for y in range(max(row - 1, 0) * CELL, min((row + 2) * CELL, change.shape[0])):
        changes, sums = change[y, left:right], events[y, left - shift : right - shift]
        for x in range(right - left):
            together, own, other = together + changes[x] * sums[x], own + changes[x] ** 2, other + sums[x] ** 2
    return together / np.sqrt(own * other)


def likely_change(grey: np.ndarray, events: np.ndarray, disparity: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Stands in for the log change where there is one frame only: its gradient, moved as best explains the events."""
    along_x, along_y = (values * valid for values in gradients(np.log(grey + 10)))
    events = _detail(warp(_softened(events, _STRONG_SUM), disparity))
    products = (along_x * along_x, along_x * along_y, along_y * along_y, along_x * events, along_y * events)
    xx, xy, yy, xe, ye = (cv2.blur(_block_means(values), _FLOW_WINDOW) for values in products)
    determinant = xx * yy - xy * xy + 0.01 * (xx + yy) ** 2 + 1e-12
    flow_x, flow_y = (cv2.resize(top / determinant, grey.shape[::-1]) for top in (yy * xe - xy * ye, xx * ye - xy * xe))
    soft = along_x * flow_x + along_y * flow_y
    return _STRONG_CHANGE * soft * (np.abs(soft) + np.sqrt(soft * soft + 4)) / 2


def _softened(values: np.ndarray, strong: float) -> np.ndarray:
    scaled = values / np.float32(strong)
    return scaled / np.sqrt(1 + np.abs(scaled))


def _detail(values: np.ndarray) -> np.ndarray:
    """Without the grain of single events, and without what flicker and exposure do to whole regions."""
    return cv2.GaussianBlur(values, (3, 3), 0) - cv2.blur(values, _BACKGROUND)


def _levelled(values: np.ndarray) -> np.ndarray:
    """Squashed beyond their typical size, so that one strong occluding edge does not outvote all the texture."""
    energy = values * values
    typical = cv2.mean(energy)[0] ** 2 / (cv2.mean(np.abs(values))[0] ** 2 + 1e-12)
    return values / np.sqrt(energy + np.float32(typical / 4 + 1e-12))


def _block_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=1 / _BLOCK, fy=1 / _BLOCK, interpolation=cv2.INTER_AREA)
