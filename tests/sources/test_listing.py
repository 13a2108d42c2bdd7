import os
from pathlib import Path

import pytest

from feedline import DataError, PipelineError, fn
from feedline.sources import listing
from tests.helpers import pipeline_of, run_script, samples_of


def make(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))


def read(**arguments):
    contents, labels = samples_of(pipeline_of(*fn.readers.file(**arguments)))
    return [(os.fsdecode(content.tobytes()), label) for content, label in zip(contents, labels, strict=True)]


def class_names(root):
    return pipeline_of(*fn.readers.file(file_root=root)).class_names


def test_class_folders_are_numbered_in_sorted_order(tmp_path):
    make(tmp_path, "dog/b.JPEG", "dog/a.Png", "dog/young/c.jpg", "Cat/z.webp", "empty/notes.txt", "émeu/œuf 1.jpg")
    assert read(file_root=tmp_path) == [
        ("Cat/z.webp", 0),
        ("dog/a.Png", 1),
        ("dog/b.JPEG", 1),
        ("dog/young/c.jpg", 1),
        ("émeu/œuf 1.jpg", 3),
    ]
    assert class_names(tmp_path) == ["Cat", "dog", "empty", "émeu"]


def test_a_flat_folder_has_label_0_and_no_class_names(tmp_path):
    make(tmp_path, "b.jpg", "a.jpg", "notes/read me.txt")
    assert (read(file_root=tmp_path), class_names(tmp_path)) == ([("a.jpg", 0), ("b.jpg", 0)], None)


def test_strays_are_neither_samples_nor_classes(tmp_path):
    make(tmp_path, ".DS_Store", "a/._x.jpg", "a/Thumbs.db", "__MACOSX/a/x.jpg", ".ipynb_checkpoints/x.jpg", "a/x.jpg")
    assert (read(file_root=tmp_path), class_names(tmp_path)) == ([("a/x.jpg", 0)], ["a"])


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "root/a/x.jpg", "elsewhere/y.jpg")
    root = tmp_path / "root"
    links = {"b": "../elsewhere", "a/here": ".", "a/up": "..", "a/above": "../..", "a/self": "self", "0": "."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert read(file_root=root) == [("root/a/x.jpg", 0), ("elsewhere/y.jpg", 1)]


def test_a_name_need_not_be_text(tmp_path):
    name = os.fsdecode(b"caf\xe9.jpg")
    make(tmp_path, name)
    assert read(file_root=tmp_path) == [(name, 0)]


def test_filters(tmp_path):
    make(tmp_path, "a/x.npy", "a/y.NPY", "a/z.jpg", "b/x.npy")
    assert read(file_root=tmp_path, file_filters="*.npy", dir_filters=["a"]) == [("a/x.npy", 0), ("a/y.NPY", 0)]
    assert read(file_root=tmp_path, file_filters=["*.NPY"], case_sensitive_filter=True) == [("a/y.NPY", 0)]


def test_an_image_in_no_class_is_an_error(tmp_path):
    make(tmp_path, "a/x.jpg", "cover.jpg")
    with pytest.raises(DataError, match=r"cover\.jpg.*dir_filters"):
        read(file_root=tmp_path)
    assert read(file_root=tmp_path, dir_filters="*") == [("a/x.jpg", 0)]


@pytest.mark.parametrize("count", [3, 4, 8, 9])
def test_a_large_folder_is_sorted_in_runs(tmp_path, monkeypatch, count):
    monkeypatch.setattr(listing, "_SORT_RUN", 4)
    names = [f"{number}.jpg" for number in range(count)]
    make(tmp_path, *names[::-1])
    assert [name for name, _ in read(file_root=tmp_path)] == names


@pytest.mark.parametrize(("name", "message"), [("absent", "No such"), ("empty", "no files"), ("x.txt", "Not a dir")])
def test_a_root_without_samples(tmp_path, name, message):
    make(tmp_path, "empty/x.txt", "x.txt")
    with pytest.raises(DataError, match=rf"(?s){name}.*{message}.*fn\.readers\.file"):
        read(file_root=tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "a/é 1.jpg 3\nb.jpg -1\n",
        "\ufeffa/é 1.jpg 3\r\nb.jpg -1",
        "a/é 1.jpg\t3\rb.jpg\t-1\r",
        "\n  ./a/é 1.jpg   03  \n\t\nb.jpg -1\n\n",
    ],
)
def test_a_file_list_as_people_save_it(tmp_path, text):
    make(tmp_path, "a/é 1.jpg", "b.jpg")
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert read(file_list=tmp_path / "list.txt") == [("a/é 1.jpg", 3), ("b.jpg", -1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.jpg 0\nb.jpg\n", "line 2"),
        (b"path label\na.jpg 0\n", "line 1"),
        (b"a.jpg,0\n", "line 1"),
        (b"a.jpg 0.5\n", "line 1"),
        (b"a.jpg 99999999999999999999\n", "line 1"),
        ("a.jpg 0\n".encode("utf-16"), "UTF-8"),
        (b"\n", "no files"),
    ],
)
def test_a_bad_file_list_says_where(tmp_path, content, message):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(DataError, match=rf"list\.txt.*{message}"):
        read(file_list=tmp_path / "list.txt")


def test_listed_names_are_absolute_or_under_file_root(tmp_path):
    make(tmp_path, "data/a.jpg", "b.jpg")
    (tmp_path / "list.txt").write_text(f"a.jpg 1\n{tmp_path}/b.jpg 2\n")
    expected, root = [("data/a.jpg", 1), ("b.jpg", 2)], tmp_path / "data"
    assert read(file_list=tmp_path / "list.txt", file_root=root) == expected
    assert read(files=["a.jpg", tmp_path / "b.jpg"], labels=[1, 2], file_root=root) == expected


def test_files_without_labels_are_numbered(tmp_path, monkeypatch):
    make(tmp_path, "a", "b")
    monkeypatch.chdir(tmp_path)
    assert read(files=["b", Path("a")]) == [("b", 0), ("a", 1)]


@pytest.mark.parametrize("arguments", [{}, {"files": ["a"], "labels": [1, 2]}, {"files": ["a"], "file_list": "b"}])
def test_arguments_that_do_not_go_together(arguments):
    with pytest.raises(PipelineError, match="file"):
        fn.readers.file(**arguments)


def test_a_file_list_with_accents_needs_no_locale(tmp_path):
    make(tmp_path, "é.jpg")
    (tmp_path / "list.txt").write_bytes("é.jpg 3\n".encode())
    source = """
        from feedline import fn, pipeline_def
        print(pipeline_def(lambda: fn.readers.file(file_list="list.txt"))(batch_size=1).run()[1])
    """
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_script(source, cwd=tmp_path, env=environment).stdout == "[3]\n"
