"""Unpacking within a limit, because a small input can unpack to gigabytes."""

import bz2
import io
import sys
from contextlib import suppress

import lz4.frame

from bicmp_core.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED_BYTES = 256 << 20  # holds an 8192x8192 colour frame, or an EventArray of 16 million events
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor, "zstd": zstd.ZstdDecompressor}
_STEP_BYTES = 4 << 20  # lz4 allocates all that it is allowed


class TooLargeError(InputError):
    def __init__(self) -> None:
        super().__init__(
            f"a message or chunk of the recording is over the limit of {MAX_UNPACKED_BYTES >> 20} MiB unpacked: "
            "record smaller messages"
        )


def unpack(compression: str, packed: bytes, whole: bool = True) -> bytes:
    """Raises ValueError if `packed` is damaged or cut short. Unless it must be `whole`, gives what came before that."""
    decompressor, unpacked = _DECOMPRESSORS[compression](), io.BytesIO()
    with suppress(OSError, RuntimeError, zstd.ZstdError):
        while not decompressor.eof and (block := decompressor.decompress(packed, _STEP_BYTES)):
            if unpacked.tell() + len(block) > MAX_UNPACKED_BYTES:
                raise TooLargeError
            unpacked.write(block)
            packed = b""
    if whole and not decompressor.eof:
        raise ValueError(f"damaged {compression} data")
    return unpacked.getvalue()
