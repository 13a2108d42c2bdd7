from feedline.runtime.read_ahead import ReadAhead


def test_reads_that_are_slow_but_seem_quick_on_the_extra_threads_stay_there():
    read_ahead, left_to_workers = ReadAhead(), 0
    for _ in range(1000):
        left_to_workers += not read_ahead.is_on
        read_ahead.note(was_slow=not read_ahead.is_on)
    assert left_to_workers <= 5

    for _ in range(600):
        read_ahead.note(was_slow=False)
    assert not read_ahead.is_on


def test_stray_slow_reads_are_soon_forgotten():
    read_ahead, read_by_extras = ReadAhead(), 0
    for number in range(1000):
        read_by_extras += read_ahead.is_on
        read_ahead.note(was_slow=number % 100 == 0)
    assert read_by_extras == 80
