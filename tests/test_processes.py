"""Interrupts, forks, kills and limits, each in a process of its own."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import from_rows, output_of, python, quick_cofitor

import cofitor as cf
from cofitor.interrupts import interruptibly
from cofitor.models.training import Training

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and Linux's limits")


@posix
def test_ctrl_c_ends_a_fit_of_hours_and_the_process_goes_on():
    process = python("""
        import signal
        from cofitor.models.training import Training
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = Training._run_slices
        def announced(self, count):
            if self.slices_done == 1:
                print("training", flush=True)
            run(self, count)
        Training._run_slices = announced
        ratings, model = cf.datasets.synthetic(), cf.WeightedBPR(epochs=10**7)
        try:
            model.fit(ratings)
        except KeyboardInterrupt:
            print("fitted" in repr(model), len(cf.BPR(epochs=1).fit(ratings).recommend_one(1)))
    """)
    assert process.stdout.readline() == "training\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process).split()[-2:] == ["False", "10"]


def test_native_calls_release_the_gil():
    # With this interval, the other thread runs only if a call lets go of its own accord.
    assert output_of(
        python("""
        import threading, time
        from cofitor.cpu import Cpu
        from cofitor.models.run import Run
        import numpy as np
        ratings = cf.datasets.synthetic()
        trainer = cf.PMF()._training(ratings, Run(0, Cpu.choose(1), False, False)).trainer
        fitted, users = cf.PMF(epochs=1).fit(ratings).fitted, np.zeros(20_000, np.int32)
        eligible, ticks = fitted.eligible(), []
        fitted.ranker.top(users[:1], eligible, 5, Cpu.choose(1))
        def tick():
            while True:
                ticks.append(time.sleep(1e-4))
        sys.setswitchinterval(1000)
        threading.Thread(target=tick, daemon=True).start()
        train = lambda: trainer.run([(0, 0, 0.01)] * 50, 0)
        for call in (train, lambda: fitted.ranker.top(users, eligible, 200, Cpu.choose(1))):
            ticks.clear()
            call()
            print(bool(ticks))
    """)
    ).split() == ["True", "True"]


@pytest.mark.skipif(
    sys.platform != "linux", reason="Windows has no fork, and macOS's BLAS may not survive one"
)
def test_everything_works_again_after_a_fork(write):
    assert output_of(
        python(
            """
        import multiprocessing
        def work(model=None):
            cf.read_ratings(sys.argv[1], num_threads=2)
            ratings = cf.datasets.synthetic()
            model = model or cf.BPR(8, epochs=3).fit(ratings, num_threads=2, deterministic=True)
            return model, model.recommend(num_threads=2)
        model, lists = work()
        for given in (None, model):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                twin, again = pool.apply(work, [given])
            print(again.equals(lists) and twin.recommend().equals(lists))
    """,
            write("1,1,5\n"),
        )
    ).split() == ["True", "True"]


@linux
def test_threads_follow_the_affinity_mask_and_num_threads(write):
    assert output_of(
        python("""
        import threading
        from cofitor.cpu import Cpu
        from cofitor.models.training import Training
        count = lambda: len(os.listdir("/proc/self/task"))
        ratings, run, seen = cf.datasets.synthetic(), Training._run_slices, []
        Training._run_slices = lambda self, n: (run(self, n), seen.append(count()))
        for threads in (1, 5):
            before = count()
            cf.BPR(epochs=1).fit(ratings, num_threads=threads)
            print(seen[-1] - before)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        print(Cpu.choose(None).threads)
    """)
    ).split() == ["0", "5", "1"]


@linux
def test_absurd_requests_are_refused_under_a_memory_cap(write):
    assert output_of(
        python(
            """
        import resource, numpy as np
        ratings = cf.Ratings.from_arrays(np.arange(300_000), np.arange(300_000), np.full(300_000, 5))
        model = cf.Popular().fit(ratings)
        cf.read_ratings(sys.argv[2])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
        for request in (
            lambda: cf.BPR(factors=10**9),
            lambda: cf.BPR(factors=4096).fit(ratings),
            lambda: model.recommend(k=10**15),
            lambda: model.recommend(k=10**6),
            lambda: cf.datasets.synthetic(users=2**31),
            lambda: cf.read_ratings(sys.argv[1]),
        ):
            try:
                request()
            except cf.LimitError:
                print("refused")
        print(len(model.recommend_one(1)))
    """,
            write("x" * 20_000_000, "line.csv"),
            write("1,1,5\n"),
        )
    ).split() == ["refused"] * 6 + ["10"]


@posix
@pytest.mark.parametrize("reaction", ["SIG_DFL", "SIG_IGN"], ids=["killed", "disk full"])
def test_a_save_that_stops_halfway_leaves_the_earlier_file(model, tmp_path, reaction):
    path = tmp_path / "m.cofitor"
    model.save(path)
    before = path.read_bytes()
    process = python(
        f"""
        import resource, signal
        model = cf.PMF(epochs=0).fit(cf.datasets.synthetic())
        signal.signal(signal.SIGXFSZ, signal.{reaction})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        model.save(sys.argv[1])
    """,
        path,
    )
    _, errors = process.communicate()
    assert (
        process.returncode == -signal.SIGXFSZ
        if reaction == "SIG_DFL"
        else "FileError: cannot write" in errors
    )
    assert path.read_bytes() == before


@posix
@pytest.mark.parametrize(("stage", "left"), [("WeightedBPR", 3), ("BPR", 1)])
def test_a_killed_run_resumes_to_the_same_bits(tmp_path, monkeypatch, stage, left):
    path, ratings = tmp_path / "progress", cf.datasets.synthetic(3000, 100, 90_000)
    process = python(
        """
        import signal, cofitor.checkpoint
        from cofitor.models.training import Training
        cofitor.checkpoint.LEAST_INTERVAL = cofitor.checkpoint.INTERVAL_PER_SAVE = 0
        run = Training._run_slices
        def doomed(self, count):
            run(self, 1)
            if self.recipe.name == sys.argv[2] and self.slices_done == 6:
                os.kill(os.getpid(), signal.SIGKILL)
        Training._run_slices = doomed
        stages = cf.WeightedBPR(12, 0.08, epochs=9), cf.PMF(12, epochs=9), cf.BPR(12, 0.05, epochs=9)
        ratings = cf.datasets.synthetic(3000, 100, 90_000)
        cf.CoFiToR(*stages).fit(ratings, deterministic=True, num_threads=3, checkpoint=sys.argv[1])
    """,
        path,
        stage,
    )
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    unbroken = quick_cofitor(9).fit(ratings, deterministic=True)
    starts, run = {}, Training._run_slices
    monkeypatch.setattr(
        Training,
        "_run_slices",
        lambda self, count: (starts.setdefault(self.recipe.name, self.slices_done), run(self, count)),
    )
    resumed = quick_cofitor(9).fit(ratings, deterministic=True, checkpoint=path)
    assert (len(starts), starts[stage]) == (left, 5)
    unbroken.save(tmp_path / "a"), resumed.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(ratings, model, tmp_path):
    path = tmp_path / "progress"
    cf.BPR(2, epochs=2).fit(ratings, checkpoint=path)
    model.save(tmp_path / "model")
    before = path.read_bytes()
    for attempt, why in (
        (lambda: cf.BPR(2, epochs=3).fit(ratings, checkpoint=path), "other settings"),
        (lambda: cf.BPR(2, epochs=2).fit(ratings, checkpoint=path, random_state=1), "other random_state"),
        (
            lambda: cf.BPR(2, epochs=2).fit(cf.datasets.synthetic(300, 200, 9000, 1), checkpoint=path),
            "other data",
        ),
        (
            lambda: cf.BPR(2, epochs=2).fit(ratings, checkpoint=tmp_path / "model"),
            "is a model, not a checkpoint",
        ),
        (lambda: cf.load(path), "is a checkpoint, not a model"),
    ):
        with pytest.raises(cf.ModelFileError, match=why):
            attempt()
    assert path.read_bytes() == before


@pytest.mark.parametrize("windows", [False, True], ids=["this system", "as on Windows"])
def test_a_reader_that_leaves_early_causes_no_traceback(model, tmp_path, windows):
    model.save(tmp_path / "m")
    with python(
        f"""
        import errno, platform, cofitor.cli, cofitor.output
        from unittest.mock import Mock
        if {windows}:
            platform.system = lambda: "Windows"
            cofitor.output.write_csv = Mock(side_effect=OSError(errno.EINVAL, "Invalid argument"))
        cofitor.cli.main()
    """,
        *("recommend", tmp_path / "m", "-k", 100),
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_lists_are_utf_8_whatever_the_consoles_encoding(tmp_path):
    cf.Popular().fit(from_rows([("a", "日本", 5), ("b", "x", 5)])).save(tmp_path / "m")
    command = [sys.executable, "-m", "cofitor", "recommend", tmp_path / "m"]
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    written = subprocess.check_output(command, env=legacy)
    assert "日本".encode() in written
    assert b"\r" not in written
    assert rb"\u65e5" in subprocess.check_output([*command, "--user", "b"], env=legacy)


def test_help_does_not_load_the_numeric_libraries():
    assert (
        output_of(python("import cofitor.cli; print('numpy' in sys.modules or 'pyarrow' in sys.modules)"))
        == "False\n"
    )


def test_set_up_on_another_thread_gives_its_result_or_its_error():
    assert interruptibly(lambda: 7) == 7
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)
