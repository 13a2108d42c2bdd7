import numpy as np
import pytest

from tests.ranks.support import (
    SIZE,
    assert_cores_divided,
    assert_dealt_out,
    photos,
    prepare,
    recorded,
    run_job,
    unsharded,
)


def torchrun(folder, count, **options):
    launcher = "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={count}"
    return run_job(folder, *launcher, "-m", "tests.ranks.torch_job", GLOO_SOCKET_IFNAME="lo", **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("torchrun"), "torch")


@pytest.fixture(scope="module")
def killed(folder):
    errors = torchrun(folder, 2, succeeds=False).stderr
    assert "SIGKILL" in errors and (folder / "checkpoint.pt").exists(), errors
    return recorded(folder, "first", 2)


@pytest.fixture(scope="module")
def resumed(folder, killed):
    torchrun(folder, 3)
    return recorded(folder, "resumed", 3)


def test_two_ranks_train_on_each_sample_once_in_equal_steps(folder, killed):
    assert_dealt_out([rank["epochs"][0] for rank in killed], unsharded(folder)[0])
    assert [[len(batch) for batch in rank["epochs"][0]] for rank in killed] == [[4, 4, 3], [4, 4, 2]]
    assert [rank["length"] for rank in killed] == [3, 3]


@pytest.mark.parametrize("job", ["killed", "resumed"])
def test_evaluation_scores_each_sample_once_and_equals_one_ranks(folder, job, request):
    ranks = request.getfixturevalue(job)
    assert_dealt_out([rank["scored"] for rank in ranks], range(SIZE))
    alone = np.concatenate([images for images, _ in photos(folder, {"random_shuffle": False})]).mean()
    assert [rank["metric"] for rank in ranks] == pytest.approx([alone] * len(ranks), rel=1e-12)


def test_the_ranks_divide_the_cores(killed):
    assert_cores_divided(killed)


def test_a_job_killed_in_mid_epoch_resumes_on_three_ranks(folder, killed, resumed):
    second_epoch = unsharded(folder)[1]
    assert [len(rank["epochs"][1]) for rank in killed] == [2, 2]  # the second step died with the job
    assert_dealt_out([rank["epochs"][1][:1] for rank in killed], second_epoch[:8])
    assert_dealt_out([rank["epochs"][0] for rank in resumed], second_epoch[8:])
    for rank in resumed:
        assert rank["visits"] == pytest.approx([2] * SIZE)
