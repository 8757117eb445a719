"""Finding and opening the files that make up a bag."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import yaml
from rosbags import rosbag2

from bicmp_core.bags.indexed import IndexedStorage
from bicmp_core.bags.ros1 import Ros1Storage
from bicmp_core.bags.salvage import MCAP_MAGIC, ROS1_MAGIC, salvage_mcap
from bicmp_core.bags.sqlite import SqliteStorage
from bicmp_core.errors import InputError
from bicmp_core.messages.compression import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SQLITE_MAGIC = b"SQLite format 3\0"
_MCAP_PROFILE = slice(21, 25)
# The recording's name, then the date and number that recorders add, then the kind of file.
_FILE_NAME = re.compile(r"(?P<recording>[^.].*?)(_[\d_-]+)?\.(?P<kind>mcap|db3|bag)(\.zstd|\.active)?")
_MAX_METADATA_BYTES = 16 << 20

Storage = IndexedStorage | SqliteStorage  # one file of a bag
logger = logging.getLogger(__name__)


def bag_files(path: Path) -> tuple[list[Path], list[str]]:
    """The files in recording order, and the names of those that metadata.yaml lists but the folder lacks."""
    if not path.exists():
        raise InputError(f"{path} does not exist: name a bag's folder, or an .mcap, .db3, .bag, .raw or .aedat4 file")
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path], []
    found = {file.name: match for file in path.iterdir() if (match := _FILE_NAME.fullmatch(file.name))}
    listed = _listed_names(path / "metadata.yaml")
    if any(name in found for name in listed):
        return [path / name for name in listed if name in found], [name for name in listed if name not in found]
    # Playing a compressed bag leaves an unpacked copy of each file beside it.
    names = sorted((name for name in found if f"{name}.zstd" not in found), key=natural_order)
    if not names:
        raise InputError(f"{path} holds no .mcap, .db3 or .bag file: name the bag's own folder or file")
    if len({found[name].group("recording", "kind") for name in names}) > 1:
        raise InputError(f"{path} holds several recordings: name one of {', '.join(names)}")
    return [path / name for name in names], []


def open_storage(path: Path, scratch: Path) -> Storage:
    """Open one file by what it holds. A compressed file is unpacked into the folder `scratch`."""
    if _start_of(path).startswith(ZSTD_MAGIC):
        path = _unpack(path, scratch / path.stem)
    start = _start_of(path)
    if start.startswith(MCAP_MAGIC):
        if start[_MCAP_PROFILE] == b"ros1":
            raise InputError(f"{path.name} holds ROS 1 messages in MCAP: use the .bag file that it was made from")
        return IndexedStorage(path, rosbag2.Reader, salvage_mcap)
    if start.startswith(ROS1_MAGIC):
        return Ros1Storage(path)
    if start.startswith(_SQLITE_MAGIC):
        return SqliteStorage(path, scratch)
    fault = "not a bag" if start else "empty"
    raise InputError(f"{path.name} is {fault}: use an MCAP, sqlite3 or ROS 1 bag, a .raw or an .aedat4 file")


def _listed_names(metadata: Path) -> list[str]:
    """Empty if the file is missing or unreadable, as it is when the recorder did not stop cleanly."""
    with suppress(FileNotFoundError, KeyError, RecursionError, TypeError, yaml.YAMLError):
        if metadata.stat().st_size <= _MAX_METADATA_BYTES:
            information = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
            return [Path(name).name for name in information["relative_file_paths"]]
    return []


def natural_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def _unpack(path: Path, unpacked: Path) -> Path:
    """Stops quietly where the file is cut short, because the reader of what is inside notices that."""
    logger.info("unpacking %s", path.name)
    with zstd.open(path) as source, unpacked.open("wb") as target, suppress(EOFError, zstd.ZstdError):
        while block := source.read1(1 << 20):
            target.write(block)
    return unpacked
