"""What one pass over a track's packets tells: its frames' size and times, and where to start decoding each."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline.codecs.pillow import MAX_PIXELS
from feedline.codecs.video.container import Track, check_frame, packets_of, pyav, unhidden

MOST_PACKETS = 1 << 24
NO_TIME = np.iinfo(np.int64).min
_PACKET = np.dtype(
    [("pts", "i8"), ("dts", "i8"), ("position", "i8"), ("size", "i4"), ("is_key", "?"), ("is_hidden", "?")]
)
_FRAME_A_PACKET = frozenset(
    "h264 hevc av1 vp9 mpeg4 mpeg1video mpeg2video mjpeg prores dnxhd ffv1 png rawvideo".split()  # noqa: SIM905
)
_LARGEST_UNCODED = 19
"""An MPEG-4 packet of up to so many bytes may stand for no frame."""
_TRUNCATED = "it is truncated: its data ends before its last frames"
_ORIENTATIONS = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
"""EXIF's, by the signs of a display matrix."""


@dataclass(frozen=True, eq=False)
class VideoIndex:
    height: int
    """This and the width are as stored."""
    width: int
    orientation: int
    edges: np.ndarray
    """Seconds from the first frame to each frame, and to the end of the last."""
    packets: np.ndarray
    """In the order of decoding."""
    frames: np.ndarray | None
    """Each frame's packet. None if only decoding from the start can tell."""
    can_skip: bool
    """Whether the frames that FFmpeg takes for unreferenced really are."""
    options: dict[str, str]
    """For a decoder that does not see the first packet."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def nbytes(self) -> int:
        """Roughly."""
        return 1024 + self.packets.nbytes + 2 * self.edges.nbytes


def row_of(packet: Any) -> tuple[int, int, int, int, bool, bool]:
    pts, dts = packet.pts, packet.dts
    times = NO_TIME if pts is None else pts, NO_TIME if dts is None else dts
    return *times, packet.pos or 0, packet.size, packet.is_keyframe, packet.is_discard


def index_of(track: Track) -> VideoIndex:
    if track.is_cut_short():
        raise ValueError(_TRUNCATED)
    with track.opened() as stream:
        packets, key, last = _scan(stream)
        orientation = _orientation(stream.codec_context.coded_side_data.get("display_matrix"))
        picture, rate = _picture_in(key, stream, track, _is_reordered(packets)), _rate_of(stream)
        frames, tick = _frames_by_packet(packets, stream, picture), float(stream.time_base)
        decoder = stream.codec_context
        can_skip = _can_skip(decoder.codec.canonical_name, decoder.extradata or b"")
        # FFmpeg makes up for the bugs of old encoders, if it knows which one this was.
        build = re.search(rb"x264 - core (\d{1,4})", bytes(key)[:4096])
    times = packets["pts"][frames] if frames is not None else _times_by_decoding(track)
    if not len(times):
        raise ValueError("it has no frames")
    is_timed = NO_TIME not in times and (np.diff(times) > 0).all()
    seconds = (times - times[0]) * tick if is_timed else np.arange(len(times)) / rate
    length = (last.duration or 0) * tick if is_timed else 0
    edges = np.append(seconds, seconds[-1] + (length if length > 0 else 1 / rate))
    options = {"x264_build": build[1].decode()} if build else {}
    return VideoIndex(picture.height, picture.width, orientation, edges, packets, frames, can_skip, options)


def _scan(stream: Any) -> tuple[np.ndarray, Any, Any]:
    """All packets, the first key frame's and the last one."""
    rows, key, packet = [], None, None
    for packet in itertools.islice(packets_of(stream), MOST_PACKETS + 1):
        rows.append(row_of(packet))
        if key is None and packet.is_keyframe:
            key = packet
    if len(rows) > MOST_PACKETS:
        raise ValueError(f"it is past the limit of {MOST_PACKETS:,} frames")
    entries = stream.index_entries
    if _is_mp4(stream) and len(entries) and entries[-1].pos + entries[-1].size > stream.container.size:
        raise ValueError(_TRUNCATED)
    if key is None:
        raise ValueError("it has no key frame")
    return np.array(rows, _PACKET), key, packet


def _is_reordered(packets: np.ndarray) -> bool:
    return bool((np.diff(packets["pts"]) < 0).any())


def _is_mp4(stream: Any) -> bool:
    return stream.container.format.name.startswith("mov")


class _Picture(NamedTuple):
    height: int
    width: int
    may_be_two_packets: bool = False
    has_palette: bool = False


def _picture_in(key: Any, stream: Any, track: Track, is_reordered: bool) -> _Picture:
    """A container's word cannot be trusted on the size, nor that frames come in the order of their packets."""
    shown, decoder = unhidden(key) if key.is_discard else key, stream.codec_context
    if not (is_reordered and _is_mp4(stream) and decoder.codec.canonical_name in ("h264", "hevc")):
        return _decoded_picture(shown, stream)
    # A key frame costs as much as several others. Allowed no pixels, these decoders read its size and stop.
    stated, decoder.options = (decoder.height, decoder.width), {"max_pixels": "1"}
    with contextlib.suppress(pyav().FFmpegError):
        decoder.decode(shown)
    if (decoder.height, decoder.width) == stated and 0 < math.prod(stated) <= MAX_PIXELS:
        return _Picture(*stated)
    with track.opened() as afresh:
        return _decoded_picture(shown, afresh)


def _decoded_picture(key: Any, stream: Any) -> _Picture:
    frames = stream.codec_context.decode(key) + stream.codec_context.decode(None)
    if not frames:
        raise ValueError("its first key frame is damaged")
    frame = frames[0]
    return _Picture(frame.height, frame.width, frame.interlaced_frame and not _is_mp4(stream), frame.format.has_palette)


def _rate_of(stream: Any) -> float:
    """A bare stream states its rate to the decoder, while FFmpeg's demuxer says 25."""
    is_bare = stream.container.format.name in ("h264", "hevc", "m4v", "mpegvideo")
    return float((is_bare and stream.codec_context.framerate) or stream.average_rate or stream.guessed_rate or 25)


def _orientation(display_matrix: bytes | None) -> int:
    if display_matrix is None:
        return 1
    matrix = np.frombuffer(display_matrix, np.int32)[[0, 1, 3, 4]].astype(np.float64)
    is_turned = abs(matrix[1]) > abs(matrix[0])  # to the nearest quarter
    signs = np.sign(matrix) * [not is_turned, is_turned, is_turned, not is_turned]
    return _ORIENTATIONS.get(tuple(signs.tolist()), 1)


def _frames_by_packet(packets: np.ndarray, stream: Any, picture: _Picture) -> np.ndarray | None:
    """None unless each packet is sure to be one frame, and its time to say where that comes."""
    codec, shown = stream.codec_context.codec.canonical_name, np.flatnonzero(~packets["is_hidden"])
    if codec not in _FRAME_A_PACKET or not packets["is_key"][0] or NO_TIME in packets["pts"] or not len(shown):
        return None
    frames = shown[packets["pts"][shown].argsort()]
    times = packets["pts"][frames]
    doubts = (
        times[0] < packets["pts"][0] or not np.diff(times).all(),
        stream.codec_context.has_b_frames and not _is_reordered(packets),  # its times may just count the packets
        stream.codec_context.has_b_frames and stream.container.format.name == "avi",
        picture.may_be_two_packets,  # one for each field
        codec == "rawvideo" and picture.has_palette,  # which comes only with the packets that change it
        codec == "mpeg4" and packets["size"].min() <= _LARGEST_UNCODED,
    )
    return None if any(doubts) else frames


def _can_skip(codec: str, extradata: bytes) -> bool:
    if codec == "hevc":  # "unreferenced" holds only within a temporal layer, so the hvcC record must state just one
        return extradata[:1] == b"\1" and len(extradata) > 21 and extradata[21] >> 3 & 7 == 1
    return codec in ("h264", "mpeg4", "mpeg1video", "mpeg2video")


def from_the_start(stream: Any) -> Iterator[Any]:
    """Every frame, from the first key frame on."""
    if stream.codec_context.codec.canonical_name == "hevc":  # it would drop damaged frames, and none would be missed
        stream.codec_context.options |= {"err_detect": "explode"}
    packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets_of(stream))
    for packet in itertools.chain(packets, [None]):
        for frame in stream.codec_context.decode(packet):
            check_frame(frame)
            yield frame


def _times_by_decoding(track: Track) -> np.ndarray:
    with track.opened() as stream:
        times = (frame.best_effort_timestamp for frame in from_the_start(stream))
        return np.array([NO_TIME if time is None else time for time in times], np.int64)
