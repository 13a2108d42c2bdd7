"""Open a video track for reading its packets, and nothing besides: no playlist, other file or network address."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.codecs.pillow import MAX_PIXELS

_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo,mxf,nut",
    "protocol_whitelist": "file",
    "codec_whitelist": "none",  # so that opening decodes nothing, which would cost as much as several frames
}
_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def pyav() -> Any:
    try:
        import av
    except ImportError:
        raise ImportError("Video needs PyAV: pip install 'feedline[video]'") from None
    return av


def faults() -> tuple[type[Exception], ...]:
    """What a bad file raises."""
    return ValueError, OSError, pyav().FFmpegError


class Track(NamedTuple):
    file: str | bytes
    """An absolute path, or the file's contents."""
    number: int
    """Among its video tracks."""

    def _path(self) -> str:
        assert isinstance(self.file, str)
        if not stat.S_ISREG(os.stat(self.file).st_mode):  # a pipe would hang us
            raise ValueError("it is not a regular file")
        return self.file

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """The stream, whose decoder stays on the calling thread."""
        av = pyav()
        file = io.BytesIO(self.file) if isinstance(self.file, bytes) else "file:" + self._path()
        try:
            container = av.open(file, options=_OPTIONS, container_options={"fflags": "-genpts"})
        except (av.InvalidDataError, av.ArgumentError, av.EOFError):
            raise ValueError("it is not a video file, or its header is damaged or missing") from None
        with container:
            streams = [one for one in container.streams.video if not one.disposition & one.disposition.attached_pic]
            if self.number >= len(streams):
                raise ValueError(f"it has {len(streams)} video track(s), so no track {self.number}")
            stream = streams[self.number]
            if stream.codec_context is None:
                raise ValueError("PyAV has no decoder for its codec")
            for other in container.streams:
                other.discard = other.discard if other is stream else av.stream.Discard.all
            stream.codec_context.thread_count, stream.codec_context.options = 1, {"max_pixels": str(MAX_PIXELS)}
            yield stream

    def is_cut_short(self) -> bool:
        """By the length that a Matroska or AVI file states, since FFmpeg just ends those early."""
        with io.BytesIO(self.file) if isinstance(self.file, bytes) else open(self._path(), "rb") as file:
            head, size = file.read(256), file.seek(0, os.SEEK_END)
        if head.startswith(b"RIFF"):
            return size < 8 + int.from_bytes(head[4:8], "little") < 1 << 32
        if not head.startswith(_EBML) or (at := head.find(_SEGMENT) + len(_SEGMENT)) < len(_SEGMENT):
            return False
        width = 9 - int.from_bytes(head[at : at + 1]).bit_length()
        unknown = (1 << 7 * width) - 1  # as a live recording has it
        stated = int.from_bytes(head[at : at + width]) & unknown
        return stated != unknown and size < at + width + stated


def packets_of(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


def unhidden(packet: Any) -> Any:
    """A decoder drops the frames that an edit list hides. This copy's frame comes out, without a time."""
    copy = pyav().Packet(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    for side_data in packet.iter_sidedata():
        copy.set_sidedata(side_data)
    return copy


def check_frame(frame: Any) -> None:
    """FFmpeg paints over what it cannot decode."""
    if frame.is_corrupt or frame.decode_error_flags:
        raise ValueError("a frame of it is damaged")
