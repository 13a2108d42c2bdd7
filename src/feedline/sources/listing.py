"""Lists of files with their labels: from a folder, a text file or the user. A million cost tens of megabytes."""

import array
import fnmatch
import heapq
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from feedline.core.errors import DataError
from feedline.core.urls import Url, is_url, shown, without_credentials
from feedline.sources.paths import lines_in
from feedline.sources.remote import objects
from feedline.sources.remote.folders import DEEPEST, walk

IMAGE_PATTERNS = tuple(
    f"*.{extension}"
    for extension in ("jpg jpeg jpe jfif mpo png bmp gif tif tiff pnm ppm pgm pbm pfm jp2 webp avif".split())  # noqa: SIM905
)
_SYSTEM_FOLDERS = frozenset({b"__MACOSX", b"@eaDir", b"$RECYCLE.BIN", b"lost+found", b"System Volume Information"})
_SORT_RUN = 1 << 16
_NETWORK_SCHEMES = frozenset({"http", "https", "s3", "s3a", "gs", "gcs"})  # fsspec has many that open local files

Matcher = Callable[[bytes], object]


class Listing:
    """Names, each ended by a NUL, in one buffer."""

    def __init__(self) -> None:
        self.names = bytearray()
        self.starts = array.array("q")
        self.labels = array.array("q")
        self.class_names: list[str] | None = None
        self.folders: list[bytes] = []
        """Those that were read."""
        self.versions = array.array("q")
        """Of the objects in a store's folder; 0 where its listing does not say."""

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        start = self.starts[index]
        return os.fsdecode(bytes(self.names[start : self.names.index(0, start)]))

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def add(self, name: bytes, label: int) -> None:
        if b"\0" in name or not name:
            raise ValueError(f"{without_credentials(repr(name))} cannot be a file's name")
        self.labels.append(label)
        self.starts.append(len(self.names))
        self.names += name + b"\0"


def matcher(patterns: Iterable[str], case_sensitive: bool) -> Matcher:
    expression = "|".join(fnmatch.translate(pattern) for pattern in patterns)
    match = re.compile(expression, 0 if case_sensitive else re.IGNORECASE).match
    return lambda name: match(name.decode(errors="surrogateescape"))


def _sorted(names: Iterator[bytes]) -> Iterator[bytes]:
    """In packed runs, since a million names as objects would take more memory than the whole listing."""
    runs = []
    while len(run := sorted(itertools.islice(names, _SORT_RUN))) == _SORT_RUN:
        runs.append(b"\0".join(run))
    return heapq.merge(run, *((name[0] for name in re.finditer(b"[^\0]+", packed)) for packed in runs))


def _is_hidden(name: bytes) -> bool:
    return name.startswith(b".") or name in _SYSTEM_FOLDERS


def _read_folder(path: bytes, is_sample: Matcher) -> tuple[Iterator[bytes], list[bytes]]:
    """The samples and the folders in a folder, each sorted."""
    folders = []

    def samples() -> Iterator[bytes]:
        with os.scandir(path) as entries:
            for entry in entries:
                if _is_hidden(entry.name):
                    continue
                if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():  # is_dir raises on a loop
                    folders.append(entry.name)
                elif is_sample(entry.name):
                    yield entry.name

    return _sorted(samples()), sorted(folders)


class _Tree:
    """The folders under a local root, by their paths from it."""

    def __init__(self, root: str) -> None:
        self._root = os.fsencode(root)

    def path(self, folder: bytes) -> bytes:
        return os.path.join(self._root, folder)

    def real(self, folder: bytes) -> bytes:
        return os.path.realpath(self.path(folder))

    def read(self, folder: bytes, is_sample: Matcher) -> tuple[Iterator[bytes], list[bytes]]:
        return _read_folder(self.path(folder) if folder else self._root, is_sample)

    def finish(self, listing: Listing) -> Listing:
        return listing


class _RemoteTree(_Tree):
    def __init__(self, root: Url, is_wanted: Matcher | None) -> None:
        super().__init__(root)
        self._pages = walk(
            root,
            lambda parts: (
                not _is_hidden(os.fsencode(parts[-1])) and (not is_wanted or is_wanted(os.fsencode(parts[0])))
            ),
        )

    def real(self, folder: bytes) -> bytes:
        return b"/" + folder

    def read(self, folder: bytes, is_sample: Matcher) -> tuple[Iterator[bytes], list[bytes]]:
        page = self._pages[os.path.join(os.fsdecode(folder), "")]
        files, folders = (
            sorted(itertools.filterfalse(_is_hidden, map(os.fsencode, names))) for names in (page.files, page.folders)
        )
        return filter(is_sample, files), folders

    def finish(self, listing: Listing) -> Listing:
        for folder, slash, name in (path.rpartition("/") for path in listing):
            status = self._pages[folder + slash].files[name]
            listing.versions.append(objects.version_number(status) if status else 0)
        return listing


def _tree_at(root: str, is_wanted: Matcher | None = None) -> _Tree:
    """`is_wanted` says which of the root's own folders will be read."""
    return _RemoteTree(root, is_wanted) if isinstance(root, Url) else _Tree(root)


def folders_in(path: str) -> list[str]:
    """The names of those that would be classes."""
    return [os.fsdecode(name) for name in _tree_at(path, lambda _: False).read(b"", lambda _: False)[1]]


def _leads_back(real: bytes, above: list[bytes]) -> bool:
    """Whether a link to `real` would bring us to one of these folders again."""
    return any(os.path.commonpath([real, folder]) == real for folder in above)


def _add_tree(listing: Listing, tree: _Tree, folder: bytes, label: int, is_sample: Matcher, above: list[bytes]) -> None:
    path = tree.path(folder)
    if _leads_back(real := tree.real(folder), above):
        return
    if len(above) > DEEPEST:
        raise DataError(f"{os.fsdecode(path)} is more than {DEEPEST} folders deep.")
    (names, folders), prefix = tree.read(folder, is_sample), os.path.join(folder, b"")
    listing.folders.append(path)
    for name in names:
        listing.add(prefix + name, label)
    for inner in folders:
        _add_tree(listing, tree, prefix + inner, label, is_sample, [*above, real])


def list_folder(root: str, is_sample: Matcher, is_class: Matcher | None) -> Listing:
    """Each folder in `root` is a class, numbered in sorted order. Without any, the files in `root` have label 0."""
    listing, tree = Listing(), _tree_at(root, is_class)
    loose, folders = tree.read(b"", is_sample)
    above, listing.folders = [tree.real(b"")], [os.fsencode(root)]
    classes = [name for name in filter(is_class, folders) if not _leads_back(tree.real(name), above)]
    for label, folder in enumerate(classes):
        _add_tree(listing, tree, folder, label, is_sample, above)
    if len(listing):
        listing.class_names = [os.fsdecode(folder) for folder in classes]
    for name in loose if is_class is None else ():
        if listing.class_names:
            raise DataError(
                f"{root} has class folders, but also {os.fsdecode(name)}, which is in no class. Move it, or pass "
                'dir_filters="*" to read only the folders.'
            )
        listing.add(name, 0)
    return tree.finish(listing)


def list_tree(root: str, is_sample: Matcher) -> Listing:
    listing, tree = Listing(), _tree_at(root)
    _add_tree(listing, tree, b"", 0, is_sample, [])
    return tree.finish(listing)


def read_file_list(path: str, labelled: bool = True) -> Listing:
    """Each line is a file's name, which may hold spaces; then, if `labelled`, white space and a whole number."""
    listing = Listing()
    for number, text in lines_in(path):
        try:
            name, label = text.rsplit(maxsplit=1) if labelled else (text, "0")
            listing.add(name.encode(), int(label))  # as the list spells it, whatever the locale
        except (ValueError, OverflowError):
            line = without_credentials(text)[:200]
            raise DataError(
                f"{path}, line {number}: expected a name, white space and a whole-number label, not {line!r}."
            ) from None
    if not len(listing):
        raise DataError(f"{path} lists no files.")
    return listing


def list_files(files: Sequence[str | os.PathLike[str]], labels: Sequence[int]) -> Listing:
    listing = Listing()
    for name, label in zip(files, labels, strict=True):
        listing.add(os.fsencode(name), label)
    return listing


def refuse_local_names(listing: Listing, listed_in: str, root: str) -> None:
    """Whoever wrote a remote list may choose no file of this machine but those under a local `root`."""
    if not isinstance(listed_in, Url):
        return
    schemes = _NETWORK_SCHEMES | {given.scheme for given in (listed_in, root) if isinstance(given, Url)}
    for name in listing:
        if is_url(name):
            is_allowed = name.partition("://")[0].lower() in schemes
        else:
            is_allowed = isinstance(root, Url) or not (os.path.isabs(name) or ".." in name.split("/"))
        if not is_allowed:
            raise DataError(
                f"{listed_in} is remote, but names {shown(name)}, which may be any file of this machine. "
                "Name files from `file_root` down, or pass a local copy of the list if you trust it."
            )
