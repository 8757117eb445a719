"""Depth from the frame camera's own travel: how far each cell's strongest edge has moved along its epipolar line."""

import math

import numpy as np

from bicmp_core.kernels import kernel
from bicmp_core.pipeline.activity import exposure_gain
from bicmp_core.pipeline.cells import CELL, Edges
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.odometry import Viewpoint, pixel_warp, taken_nearest, travel_and_turn, warped

# The earlier frames. More travel is more exact, but hides more.
_MIN_TRAVEL, _MAX_TRAVEL = 0.02, 0.35  # near limits
_SEARCH_SHARE = 0.25  # of that travel, over which the search is made: a short line crosses few look-alikes
_MAX_TURN = 0.25  # rad
_REACH = 2.5  # times the disparity at the near limit

# A patch. Its misfit is stated as the shift, in grid pixels, at which it would differ as much from itself.
_RADIUS = 2  # grid pixels
_CLOSE_MISFIT, _MAX_MISFIT = 0.25, 0.55  # below the first no search is needed, and beyond the second it is another one
_MAX_GAIN, _SHADE_SHARE = 1.5, 0.05  # the change of contrast that is let through, and what a change of shade counts for

# The error
_MOTION_ERROR = 0.19  # grid pixels by which the rig's motion may misplace a pixel
_MISFIT_SHARE = 0.2  # of a patch's remaining difference that may have gone into moving it
_SCALE_ERROR = 0.03  # of the travel, from the corners' depths
_TRAVEL_SIGMAS = 2  # the fit takes the corners' errors to be independent, and they are not

_ZEROS: tuple = (np.float32(0),) * 5  # single precision keeps the inner loop quick
_kernel = kernel(fastmath={"contract", "arcp", "nsz", "reassoc"}, error_model="numpy")


def measure_parallax(
    viewpoints: list[Viewpoint], edges: Edges, expected: np.ndarray, geometry: Geometry
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge cell's disparity and its likely error, in view pixels. The error is infinite where none was found.

    A cell that fits at its `expected` disparity is not searched any further. That is negative where there is none.
    """
    disparity, error = np.zeros_like(expected), np.full_like(expected, np.inf)
    now, *earlier = viewpoints
    if not earlier:
        return disparity, error
    motions = np.linalg.solve(np.stack([viewpoint.pose for viewpoint in earlier]), now.pose[None])
    travel, turn = np.array([travel_and_turn(motion) for motion in motions]).T / [[geometry.near_m], [1]]
    travel[turn > _MAX_TURN] = 0
    far = int(np.argmax(travel * (travel <= _MAX_TRAVEL)))  # or, for a rig faster than that, the last frame
    if travel[far] < _MIN_TRAVEL:
        return disparity, error
    close = int(np.argmin(np.abs(travel[: far + 1] - _SEARCH_SHARE * travel[far])))
    warps = np.stack([pixel_warp(motions[index], geometry) for index in (close, far)])
    images = np.stack([earlier[index].grey * exposure_gain(now.grey, earlier[index].grey) for index in (close, far)])
    reach = _REACH * geometry.max_disparity
    _measure(now.grey, edges.strength, edges.cells, expected, images, warps, reach, disparity, error)
    # A rolling shutter bends two frames differently if the rig turned at different rates. Yaw moves no level edge.
    bend = (now.skew - earlier[far].skew) / _MOTION_ERROR
    error *= np.hypot(1, np.where(edges.level, bend[0], np.linalg.norm(bend)))
    # Wrong travel scales every disparity, and the turn that makes up for it shifts them all.
    doubt = _TRAVEL_SIGMAS * now.travel_error / (travel[far] * geometry.near_m)
    error += (doubt + _SCALE_ERROR) * disparity + doubt * geometry.max_disparity / 4
    return disparity, error


def slides_both_ways(
    viewpoints: list[Viewpoint], since_ns: int, cells: np.ndarray, disparity: np.ndarray, geometry: Geometry
) -> np.ndarray:
    """Those of the `cells` that, at this disparity, have slid left in one camera and right in the other.

    They lie between the two cameras' paths, and an edge there brightens in one camera while it darkens in the other.
    """
    warp = pixel_warp(np.linalg.solve(taken_nearest(viewpoints, since_ns).pose, viewpoints[0].pose), geometry)
    return _opposed(cells, disparity, warp, geometry.view.stride)


@_kernel
def _opposed(cells: np.ndarray, disparity: np.ndarray, warp: np.ndarray, stride: int) -> np.ndarray:
    opposed = np.zeros_like(cells)
    for row, column in np.argwhere(cells):
        x, y, here = CELL * column + (CELL - 1) / 2, CELL * row + (CELL - 1) / 2, disparity[row, column]
        other_x = x - here / stride
        opposed[row, column] = (warped(x, y, warp, here)[0] - x) * (warped(other_x, y, warp, here)[0] - other_x) < 0
    return opposed


@_kernel
def _measure(
    grey: np.ndarray,
    gradient: np.ndarray,
    edge: np.ndarray,
    expected: np.ndarray,
    images: np.ndarray,
    warps: np.ndarray,
    reach: float,
    disparity: np.ndarray,
    error: np.ndarray,
) -> None:
    """`images` and `warps` are those of the close frame and of the far one."""
    (close, far), (to_close, to_far) = (images[0], images[1]), (warps[0], warps[1])
    for row, column in np.argwhere(edge):
        x, y, energy = _strongest_patch(gradient, row, column)
        found, misfit, sharpness, step = 0.0, math.inf, 0.0, 0.0
        if expected[row, column] >= 0:
            found, misfit, sharpness, step = _refine(grey, x, y, far, to_far, expected[row, column])
            # A pattern fits again one period on, but not from two places at once.
            if _misfit(grey, x, y, close, to_close, found) > _MAX_MISFIT**2 * energy:
                misfit = math.inf
        if misfit > _CLOSE_MISFIT**2 * energy:
            searched = _refine(grey, x, y, far, to_far, _search(grey, x, y, close, to_close, reach))
            if 2 * searched[1] < misfit:  # among stripes, some other one always fits a little better
                found, misfit, sharpness, step = searched
        if misfit < _MAX_MISFIT**2 * energy and sharpness > 0 and -step < found < reach:
            disparity[row, column] = max(found, 0)
            error[row, column] = step * math.sqrt((_MOTION_ERROR**2 * energy + _MISFIT_SHARE * misfit) / sharpness)


@_kernel
def _strongest_patch(gradient: np.ndarray, row: int, column: int) -> tuple[int, int, float]:
    """Its centre in this cell, and its summed squared gradient."""
    x, y = column * CELL, row * CELL
    for other_y in range(row * CELL, (row + 1) * CELL):
        for other_x in range(column * CELL, (column + 1) * CELL):
            if gradient[other_y, other_x] > gradient[y, x]:
                x, y = other_x, other_y
    x, y = min(max(x, _RADIUS), gradient.shape[1] - 1 - _RADIUS), min(max(y, _RADIUS), gradient.shape[0] - 1 - _RADIUS)
    energy = 0.0
    for down in range(-_RADIUS, _RADIUS + 1):
        for across in range(-_RADIUS, _RADIUS + 1):
            energy += gradient[y + down, x + across] ** 2
    return x, y, energy


@_kernel
def _search(grey: np.ndarray, x: int, y: int, image: np.ndarray, warp: np.ndarray, reach: float) -> float:
    """The disparity that fits best, a pixel at a time and then between the best three."""
    disparity, step = 0.0, min(_per_pixel(x, y, warp, 0.0), reach / 4)
    before, here = _misfit(grey, x, y, image, warp, -step), _misfit(grey, x, y, image, warp, 0.0)
    best, least = 0.0, math.inf
    while disparity < reach and here < math.inf:
        after = _misfit(grey, x, y, image, warp, disparity + step)
        if here <= before and here <= after < math.inf:
            shift, lowest, _ = _vertex(before, here, after)
            if lowest < least:
                best, least = disparity + shift * step, lowest
        disparity, before, here = disparity + step, here, after
        step = min(_per_pixel(x, y, warp, disparity), reach / 4)
    return best


@_kernel
def _refine(
    grey: np.ndarray, x: int, y: int, image: np.ndarray, warp: np.ndarray, start: float
) -> tuple[float, float, float, float]:
    """The nearest minimum: its disparity, its misfit, that misfit's growth over a pixel, and a pixel's disparity."""
    step = _per_pixel(x, y, warp, start)
    before, here = _misfit(grey, x, y, image, warp, start - step), _misfit(grey, x, y, image, warp, start)
    after = _misfit(grey, x, y, image, warp, start + step)
    for _ in range(3):
        if before < min(here, after):
            start -= step
            before, here, after = _misfit(grey, x, y, image, warp, start - step), before, here
        elif after < here:
            start += step
            before, here, after = here, after, _misfit(grey, x, y, image, warp, start + step)
    if not (here <= before < math.inf and here <= after < math.inf):
        return 0.0, math.inf, 0.0, step
    shift, lowest, sharpness = _vertex(before, here, after)
    return start + shift * step, max(lowest, 0), sharpness, step


@_kernel
def _vertex(before: float, here: float, after: float) -> tuple[float, float, float]:
    """Place, height and curvature of the parabola through three values a step apart."""
    curvature = (before + after) / 2 - here
    shift = (before - after) / (4 * curvature + 1e-6)
    return shift, here - curvature * shift**2, curvature


@_kernel
def _per_pixel(x: int, y: int, warp: np.ndarray, disparity: float) -> float:
    """The disparity that moves a pixel one pixel along its line."""
    u, v, scale = warped(x, y, warp, disparity)
    return 1 / (scale * math.sqrt((warp[0, 3] - u * warp[2, 3]) ** 2 + (warp[1, 3] - v * warp[2, 3]) ** 2) + 1e-6)


@_kernel
def _misfit(grey: np.ndarray, x: int, y: int, image: np.ndarray, warp: np.ndarray, disparity: float) -> float:
    """The summed squared difference of a patch from where it was; infinite off the image.

    Contrast and shade count for little: they change as the background slides by, and would shift an outline.
    """
    u, v, scale = warped(x, y, warp, np.float32(disparity))
    margin = _RADIUS * scale
    if not (margin <= u < image.shape[1] - 1 - margin and margin <= v < image.shape[0] - 1 - margin):
        return math.inf
    own_sum, own_squares, other_sum, other_squares, products = _ZEROS
    for down in range(-_RADIUS, _RADIUS + 1):
        place = v + np.float32(down) * scale
        top = np.uint32(place)
        lower_share, below, own_row = place - np.float32(top), np.uint32(top + 1), np.uint32(y + down)
        for across in range(-_RADIUS, _RADIUS + 1):
            place = u + np.float32(across) * scale
            left = np.uint32(place)
            right, right_share = np.uint32(left + 1), place - np.float32(left)
            upper = image[top, left] + right_share * (image[top, right] - image[top, left])
            lower = image[below, left] + right_share * (image[below, right] - image[below, left])
            own, other = grey[own_row, np.uint32(x + across)], upper + lower_share * (lower - upper)
            own_sum, own_squares, products = own_sum + own, own_squares + own * own, products + own * other
            other_sum, other_squares = other_sum + other, other_squares + other * other
    count = (2 * _RADIUS + 1) ** 2
    own_spread, other_spread = own_squares - own_sum**2 / count, other_squares - other_sum**2 / count
    gain = min(max(math.sqrt(own_spread / max(other_spread, 1e-3)), 1 / _MAX_GAIN), _MAX_GAIN)
    shape = own_spread + gain**2 * other_spread - 2 * gain * (products - own_sum * other_sum / count)
    return shape + _SHADE_SHARE * (own_sum - other_sum) ** 2 / count
