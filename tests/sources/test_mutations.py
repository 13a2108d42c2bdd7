from tests.runtime.support import script


def test_changed_files_give_samples_or_a_data_error(tmp_path):
    source = """
        import pathlib, sys
        from tests.sources.mutations import fuzz
        fuzz(pathlib.Path(sys.argv[1]), rounds=80)
    """
    result = script(source, tmp_path, timeout=300)
    assert result.returncode == 0, result.stdout[-40:] + result.stderr
