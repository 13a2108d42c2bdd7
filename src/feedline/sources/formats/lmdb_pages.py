"""Check an LMDB file's tree. The library follows its offsets and sizes unchecked, so a wrong one kills the process."""

import os
import struct
from collections.abc import Iterator

_META = struct.Struct("<92xH34xQ8xQ")  # the main tree's flags and root, and the transaction's number
_PAGE, _NODE = struct.Struct("<10xHH2x"), struct.Struct("<IHH")
_BRANCH, _LEAF = 1, 2
_LARGE_VALUE, _DUPLICATES = 1, 4
_NO_PAGE = (1 << 64) - 1


def _children(page: bytes, file_size: int) -> list[int]:
    """Their page numbers; a leaf has none. Raises `ValueError` or `struct.error`."""
    kind, pointers_end = _PAGE.unpack_from(page)
    count, children = (pointers_end - _PAGE.size) // 2, []
    if kind not in (_BRANCH, _LEAF) or count < 1 + (kind == _BRANCH):
        raise ValueError
    for at in struct.unpack_from(f"<{count}H", page, _PAGE.size):
        size, flags, key_size = _NODE.unpack_from(page, at)
        end, limit = at + _NODE.size + key_size, len(page)
        if kind == _BRANCH:
            children.append(size | flags << 32)
        elif flags & _LARGE_VALUE:
            end, limit = struct.unpack_from("<Q", page, end)[0] * len(page) + _PAGE.size + size, file_size
        else:
            end += size
        if end > limit or (kind == _LEAF and flags & _DUPLICATES):
            raise ValueError
    return children


def checked_leaves(path: str, page_size: int) -> Iterator[int]:
    """The offset of each leaf, in key order, once it and the pages above it have been checked. Raises `OSError`."""
    with open(path, "rb", buffering=0) as file:
        metas = (_META.unpack(os.pread(file.fileno(), _META.size, offset)) for offset in (0, page_size))
        flags, root, _ = max(metas, key=lambda meta: meta[2])
        if flags & _DUPLICATES:
            raise OSError(0, "the database allows several values for a key", path)
        file_size, waiting, seen = os.path.getsize(path), [] if root == _NO_PAGE else [root], set()
        while waiting:
            offset = waiting.pop() * page_size
            try:
                if offset in seen or offset + page_size > file_size:
                    raise ValueError
                children = _children(os.pread(file.fileno(), page_size, offset), file_size)
            except (ValueError, struct.error):
                raise OSError(0, f"the database is corrupt at offset {offset}", path) from None
            seen.add(offset)
            waiting += reversed(children)
            if not children:
                yield offset
