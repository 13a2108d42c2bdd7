"""Videos for tests, and the plain decode that they are checked against."""

import io
import struct
from fractions import Fraction

import av
import numpy as np

from tests.helpers import picture


def moving(count, height=48, width=64, seed=0):
    """A pan across a scene, in which no two frames are alike."""
    scene = picture(height + count, width + 2 * count, seed)
    return np.stack([scene[at : at + height, 2 * at : 2 * at + width] for at in range(count)])


def encoded(
    frames,
    codec="libx264",
    container="mp4",
    *,
    rate=25,
    pixels="yuv420p",
    times=None,
    muxing=None,
    prepare=None,
    **options,
):
    """`times` count frames at `rate`. `prepare` gets the stream."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", container, container_options=muxing) as file:
        stream = file.add_stream(
            codec,
            rate,
            {name.replace("_", "-", name.endswith("_params")): str(value) for name, value in options.items()},
        )
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frames[0].shape[:2], pixels
        if prepare:
            prepare(stream)
        for number, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
            frame.pts, frame.time_base = number if times is None else int(times[number]), Fraction(1, rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return buffer.getvalue()


def remuxed(contents, change, container="mp4"):
    """`change` takes the list of packets and returns those to write."""
    buffer = io.BytesIO()
    with av.open(io.BytesIO(contents)) as source, av.open(buffer, "w", container) as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        for packet in change([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            file.mux(packet)
    return buffer.getvalue()


def front_to_back(source, track=0):
    """Every frame, upright, and its seconds from the first."""
    with av.open(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
        frames = [
            (
                np.rot90(frame.to_ndarray(format="rgb24", src_color_range=frame.color_range), frame.rotation // 90),
                frame.time,
            )
            for frame in file.decode(video=track)
        ]
    pixels, times = zip(*frames, strict=True)
    return np.stack(pixels), None if None in times else np.array(times) - times[0]


def written(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def with_edits(contents, *edits):
    """An MP4 from `encoded` that shows these runs of frames, each a start and a count. A start of None is a pause."""
    at = contents.rindex(b"elst") - 4
    size, _, _, _, _, first = struct.unpack_from(">I4sIIIi", contents, at)
    (scale,) = struct.unpack_from(">I", contents, contents.rindex(b"mvhd") + 16)
    entries = b"".join(
        struct.pack(">IiI", count * scale // 25, -1 if start is None else first + 512 * start, 1 << 16)
        for start, count in edits
    )
    box = struct.pack(">I4sII", 16 + len(entries), b"elst", 0, len(edits)) + entries
    edited = bytearray(contents[:at] + box + contents[at + size :])
    for place in (contents.rindex(name, 0, at) - 4 for name in (b"moov", b"trak", b"edts")):
        struct.pack_into(">I", edited, place, struct.unpack_from(">I", contents, place)[0] + len(box) - size)
    return bytes(edited)
