"""Cost volumes, shaped (B, groups, H, W, D), and the ways of reading them."""

import torch
from torch import Tensor
from torch.nn import functional


def correlate(left: Tensor, right: Tensor, groups: int, depth: int) -> Tensor:
    """Mean product within each group of channels between left(x) and right(x - d), and 0 where x < d.

    Each block of `depth` columns takes one small matrix product with the two right blocks that it can reach.
    Reading that product with a row length one short lines its diagonals up as disparities.
    """
    batch, channels, height, width = left.shape
    per_group, blocks = channels // groups, (width + depth - 1) // depth
    spare = blocks * depth - width
    shape = (batch, groups, per_group, height, -1, depth)
    rows = functional.pad(left / per_group, (0, spare)).reshape(shape).permute(0, 1, 3, 4, 5, 2)
    columns = functional.pad(right, (depth, spare)).reshape(shape).flip(5).permute(0, 1, 3, 4, 2, 5)
    products = (rows @ torch.cat([columns[:, :, :, 1:], columns[:, :, :, :-1]], 5)).flatten(4)
    skewed = products[..., depth - 1 : -1].reshape(batch, groups, height, -1, 2 * depth - 1)
    return skewed[..., :depth][:, :, :, :width].contiguous()


def correlate_pooled(left: Tensor, right: Tensor, groups: int, depth: int) -> Tensor:
    """The mean of `correlate` over each 2x2 pixels, as (B, groups, D, H / 2, W / 2), without making it first."""
    batch, channels, height, width = left.shape
    per_group, rows, columns = int(channels) // groups, height // 2, width // 2
    # This 2x2 kernel only moves values: each group's channels of all four pixels come to lie together.
    cell = _one_hot(torch.arange(4 * int(channels), device=left.device), 4 * int(channels)).to(left)
    cell = cell.view(-1, int(channels), 2, 2)
    shape = (batch, groups, 4 * per_group, rows, -1)
    blocks = functional.conv2d(left, cell / (2 * per_group), stride=2).reshape(shape)
    candidates = functional.conv2d(functional.pad(right, (depth - 1, 0)), cell / 2, stride=(2, 1)).reshape(shape)
    products = blocks.permute(0, 1, 3, 4, 2) @ candidates.transpose(2, 3)
    # Rows that are two longer line the diagonals up as disparities, the largest first.
    skewed = functional.pad(products.flatten(3), (0, width)).reshape(batch, groups, rows, columns, -1)
    return skewed[..., :depth].permute(0, 1, 4, 2, 3).flip(2)


def runs_of(right: Tensor, radius: int) -> Tensor:
    """(taps, N, taps x C): every run of pixels that a lookup can read, each as one block of memory.

    Rows get `taps` zeros on both sides. The run that starts at pixel i of that image is [i % taps, i // taps].
    """
    taps, channels = 2 * radius + 2, int(right.shape[1])
    pixels = functional.pad(right, (taps, taps)).permute(0, 2, 3, 1).flatten(0, 2)
    count = pixels.shape[0] // taps
    pixels = functional.pad(pixels, (0, 0, 0, taps))
    return torch.stack([pixels[start : start + count * taps].reshape(-1, taps * channels) for start in range(taps)])


def correlate_around(left: Tensor, runs: Tensor, disparity: Tensor, groups: int, depth: int) -> Tensor:
    """What `look_up` would read from the volume that `correlate` would make, given `runs_of` the right view."""
    batch, channels, height, width = left.shape
    taps, device = int(runs.shape[0]), left.device
    below = disparity.floor()
    least = below - (taps // 2 - 1)
    columns = torch.arange(1, width + 1, device=device) - least.long().clamp(min=1 - taps)
    rows = torch.arange(batch * height, device=device).view(batch, 1, height, 1)
    starts = (rows * (width + 2 * taps) + columns.clamp(min=0)).flatten()
    matches = functional.embedding(starts % taps * runs.shape[1] + starts // taps, runs.flatten(0, 1))
    products = matches.view(-1, taps, channels) * left.permute(0, 2, 3, 1).reshape(-1, 1, channels)
    means = products.flatten(1) @ _group_means(taps, groups, int(channels) // groups, device).to(products)
    values = means.view(batch, height, width, -1).permute(0, 3, 1, 2).reshape(batch, groups, taps, height, width)
    shifts = least[:, None] + torch.arange(taps, device=device, dtype=torch.float32).view(-1, 1, 1)
    values = values * ((shifts + 1).clamp(0, 1) * (depth - shifts).clamp(0, 1))
    return _between_taps(values, (disparity - below)[:, None])


def _group_means(taps: int, groups: int, per_group: int, device: torch.device) -> Tensor:
    """The (taps x channels, groups x taps) matrix that averages each group's channels, the rightmost tap first."""
    run = torch.arange(taps * groups * per_group, device=device) // per_group
    return _one_hot(run % groups * taps + taps - 1 - run // groups, groups * taps) / per_group


def _one_hot(indices: Tensor, count: int) -> Tensor:
    """Made on the device, since a CUDA graph cannot copy from the host, and of operators that every runtime folds."""
    return (indices[:, None] == torch.arange(count, device=indices.device)).float()


def _between_taps(values: Tensor, fraction: Tensor) -> Tensor:
    """(B, groups x (taps - 1), H, W) from (B, groups, taps, H, W)."""
    return (values[:, :, :-1] * (1 - fraction) + values[:, :, 1:] * fraction).flatten(1, 2)


def disparity_pyramid(volume: Tensor, levels: int) -> list[Tensor]:
    pyramid = [volume]
    for _ in range(levels - 1):
        pyramid.append((pyramid[-1][..., 0::2] + pyramid[-1][..., 1::2]) / 2)
    return pyramid


def look_up(pyramid: list[Tensor], disparity: Tensor, radius: int) -> Tensor:
    """(B, levels x groups x taps, H, W) around `disparity` (B, 1, H, W). Taps outside the volume read 0."""
    batch, _, height, width = disparity.shape
    offsets = torch.arange(-radius, radius + 2, device=disparity.device, dtype=torch.float32).view(-1, 1, 1)
    pixels = torch.arange(height * width, device=disparity.device).view(height, width)
    readings = []
    for level, volume in enumerate(pyramid):
        groups, depth = int(volume.shape[1]), int(volume.shape[4])
        position = disparity[:, None] / 2**level
        taps = position.floor() + offsets
        inside = taps.clamp(0, depth - 1)
        # One long gather is several times faster than a short one for each pixel.
        cells = (pixels * depth + inside.long()).flatten(2).expand(-1, groups, -1)
        values = volume.flatten(2).gather(2, cells).view(batch, groups, -1, height, width) * (inside == taps)
        readings.append(_between_taps(values, position - position.floor()))
    return torch.cat(readings, 1)


def median_mode(probability: Tensor) -> Tensor:
    """(B, 1, H, W) mean of (B, D, H, W) near its median. The plain mean would fall between two surfaces."""
    bins = torch.arange(int(probability.shape[1]), device=probability.device, dtype=torch.float32).view(-1, 1, 1)
    median = (probability.cumsum(1) < 0.5).float().sum(1, keepdim=True)
    near = probability * ((bins - median).abs() < 2.5)
    return (near * bins).sum(1, keepdim=True) / near.sum(1, keepdim=True)


def sample_from_right(right: Tensor, disparity: Tensor) -> tuple[Tensor, Tensor]:
    """The right view (B, C, H, W) read at x - disparity, and where that lies inside the image."""
    x = torch.ones_like(disparity).cumsum(3) - 1 - disparity
    last = (torch.ones_like(disparity).sum(3, keepdim=True) - 1).detach()
    clamped = torch.minimum(x.clamp(min=0), last)
    before = clamped.floor()
    lower, upper = (right.gather(3, at.long().expand_as(right)) for at in (before, torch.minimum(before + 1, last)))
    return lower + (upper - lower) * (clamped - before), clamped == x
