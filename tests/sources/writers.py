"""Small writers of each record format, which share no code with the readers."""

import io
import struct
import tarfile

import lmdb
import numpy as np

MAGIC = struct.pack("<I", 0xCED7230A)


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


def repeated(number, values, packed=False):
    if packed and values and not isinstance(values[0], bytes):
        return field(number, b"".join(field(1, value)[1:] for value in values))
    return b"".join(field(number, value) for value in values)


def example(features, packed=True):
    def feature(values):
        return field({bytes: 1, float: 2, int: 3}[type(values[0])], repeated(1, values, packed)) if values else b""

    entries = [field(1, name.encode()) + field(2, feature(values)) for name, values in features.items()]
    return field(1, repeated(1, entries))


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tf_header(length):
    return struct.pack("<Q", length) + masked_crc(struct.pack("<Q", length))


def tf_record(payload):
    return tf_header(len(payload)) + payload + masked_crc(payload)


def mx_record(image, label):
    labels = label if isinstance(label, list) else []
    payload = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0 if labels else label, 0, 0, *labels) + image
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    parts = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    flags = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def offsets_of(records):
    return np.cumsum([0, *map(len, records)])[:-1].tolist()


def tar(members, format=tarfile.USTAR_FORMAT):
    """From pairs of a name and its bytes, or None for a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size, info.type = len(content or b""), tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            archive.addfile(info, io.BytesIO(content or b""))
    return buffer.getvalue()


def datum(data, label=0, shape=(0, 0, 0)):
    return b"".join(field(number, value) for number, value in enumerate([*shape, data, label], 1))


def annotated_datum(data, groups):
    """`groups` gives each label's boxes."""

    def annotation(box):
        return field(2, b"".join(field(number, value) for number, value in enumerate(box, 1)))

    stored = [field(1, label) + repeated(2, [*map(annotation, boxes)]) for label, boxes in groups.items()]
    return field(1, datum(data)) + repeated(3, stored)


def tensors(*contents):
    """Each is an encoded picture, an array of raw pixels, or a list of numbers."""

    def tensor(content):
        if isinstance(content, bytes):
            return field(2, 4) + field(6, content)
        if isinstance(content, np.ndarray):
            return repeated(1, content.shape) + field(2, 3) + field(5, content.tobytes())
        kind, number = (1, 3) if content and isinstance(content[0], float) else (2, 4)
        return field(1, len(content)) + field(2, kind) + repeated(number, content, packed=True)

    return repeated(1, [*map(tensor, contents)])


def write_lmdb(folder, values):
    with lmdb.open(str(folder), map_size=1 << 24, sync=False) as database, database.begin(write=True) as transaction:
        for number, value in enumerate(values):
            transaction.put(b"%08d" % number, value)
    return folder


def npy(array, **options):
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))
    return path
