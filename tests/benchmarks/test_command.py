import json
import re

import pytest

from benchmarks import workers
from benchmarks.__main__ import EVERYTHING, main
from benchmarks.results import load


@pytest.fixture(autouse=True)
def jobs(monkeypatch, tmp_path):
    """The step, family, case and process of each job so far."""
    log = tmp_path / "log"
    log.touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAKE_JOBS_LOG", str(log))
    monkeypatch.setattr(workers, "JOBS", "tests.benchmarks.fake_jobs")
    monkeypatch.setattr(workers, "PAUSES", (0,))
    return lambda: [tuple(line.split()) for line in log.read_text().splitlines()]


def saved(folder):
    return {path.name: json.loads(path.read_text()) for path in folder.glob("*.json")}


def test_all_compiles_every_case_and_then_times_each_in_one_other_process(jobs, tmp_path, capsys):
    assert main(["all", "--jobs", "3", "--save", "new/folder"]) == 0
    cases = [(family, str(number)) for family in EVERYTHING for number in range(3)]
    ahead, timed = jobs()[: len(cases)], jobs()[len(cases) :]
    assert sorted(job[:3] for job in ahead) == sorted(("precompile", *case) for case in cases)
    assert [job[:3] for job in timed] == [("measure", *case) for case in cases]
    (timer,) = {job[3] for job in timed}
    assert len({job[3] for job in ahead} - {timer}) == 3

    files, printed = saved(tmp_path / "new" / "folder"), capsys.readouterr().out
    assert len(files) == len(EVERYTHING)
    for family in EVERYTHING:
        assert files[f"{family}.json"].keys() == load(family).keys()
        assert len(files[f"{family}.json"]["rows"]) == 3
        assert re.search(rf"^{family} +\d+ s$", printed, re.MULTILINE)
    assert files["accuracy.json"]["rows"]["accuracy case 2"] == {"float32": [2, 0.5]}


@pytest.mark.parametrize(("trouble", "left"), [("raises", "02"), ("faults", "0"), ("dies", "0")])
def test_a_failure_costs_no_other_family(monkeypatch, tmp_path, capsys, trouble, left):
    monkeypatch.setenv("measure_psa_1", trouble)
    assert main(["psa", "conv", "--save", "."]) == 1
    files, printed = saved(tmp_path), capsys.readouterr()
    assert files.keys() == {"psa.partial.json", "conv.json"}
    assert [row["case"] for row in files["psa.partial.json"]["rows"]] == list(left)
    assert "psa case 1" in files["psa.partial.json"]["missing"]
    assert len(files["conv.json"]["rows"]) == 3
    assert "psa case 1 FAILED" in printed.err
    assert f"{3 - len(left)} of 3 cases are missing" in printed.out


def test_one_family_goes_to_a_file(jobs, tmp_path):
    assert main(["psa", "--filter", "case [12]", "--no-compile", "--save", "mine.json"]) == 0
    assert [job[:3] for job in jobs()] == [("measure", "psa", "1"), ("measure", "psa", "2")]
    assert saved(tmp_path)["mine.json"]["rows"][0]["forward"] == {"ours": 1, "eager": 3}


def test_a_family_without_a_match_is_not_overwritten(tmp_path):
    assert main(["all", "--filter", "rank", "--save", "."]) == 0
    assert saved(tmp_path).keys() == {"rank.json"}


@pytest.mark.parametrize(
    ("trouble", "status", "order"),
    [("is short", 0, "2110"), ("raises", 1, "210"), ("faults", 1, "210"), ("dies", 1, "210")],
)
def test_compiling_alone_goes_on_after_trouble(monkeypatch, jobs, trouble, status, order):
    monkeypatch.setenv("precompile_psa_1", trouble)
    assert main(["psa", "--precompile"]) == status
    assert [job[:3] for job in jobs()] == [("precompile", "psa", number) for number in order]


def test_a_case_that_was_not_compiled_ahead_is_still_timed(monkeypatch, tmp_path):
    monkeypatch.setenv("precompile_psa_1", "dies")
    assert main(["psa", "--jobs", "2", "--save", "."]) == 0
    assert len(saved(tmp_path)["psa.json"]["rows"]) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["psa", "--filter", "("], "--filter: missing )"),
        (["psa", "conv", "--filter", "rank"], "no psa or conv case matches"),
        (["psa", "--save", "missing/psa.json"], "the folder missing does not exist"),
        (["all", "--save", "log"], "File exists"),
        (["all", "--jobs", "0"], "--jobs must be at least 1"),
        (["all", "--precompile", "--save", "."], "not allowed with"),
    ],
)
def test_bad_arguments(jobs, capsys, arguments, message):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err
    assert jobs() == []


def test_a_missing_library_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr(workers, "JOBS", "not_installed")
    with pytest.raises(SystemExit):
        main(["psa"])
    assert "need a GPU, and what make benchmark installs" in capsys.readouterr().err
