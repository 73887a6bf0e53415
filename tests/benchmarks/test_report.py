from benchmarks import overview
from benchmarks.results import FAMILIES, machines, probes


def row(case, forward, backward, **more):
    stages = {"forward": forward, "backward": backward, "both": 0.1}
    times = {name: {"ours": 1, "eager": 99, "compiled": ratio} for name, ratio in stages.items()}
    return {"case": case, "precision": "float32", "clock": "device", "errors": {}} | times | more


def lines(**rows):
    return overview.lines({family: rows.get(family, []) for family in FAMILIES})


def test_means_are_of_main_cases_and_losses_of_all():
    rows = [row("main", 2, 8), row("odd", 0.99, 0.5, is_extra=True), row("a", 0.9, 1, clock="wall")]
    probe = {"clock": "window", "forward": {"ours": 9, "yardstick": 1}}
    line = overview.headline(lines(psa=[*rows, probe])).splitlines()[-1]
    cells = [cell.strip() for cell in line.split("|")[2:-1]]
    assert cells == ["4.00x", "", "", "2 of 6", "0.50x", "backward, float32, odd"]


def test_the_chart_shows_every_pass_of_every_layout():
    found = lines(conv=[row("a", 0.1, 50), row("b", 1, 2, layout="channels-last")])
    (axes,) = overview.chart(found).axes
    marks = [line.get_xdata()[0] for line in axes.lines if line.get_marker() != "None"]
    assert marks == [0.1, overview.LARGEST, 1, 2]
    assert axes.get_xlim()[0] < 0.1
    assert len(axes.get_yticks()) == 2


def test_families_are_named_only_if_their_machines_differ():
    one = {"gpu": "A", "cuda": "1", "cupy": "2", "torch": "3", "date": "today"}
    assert "psa" not in machines({"psa": one, "rank": one})
    first, second = machines({"psa": one, "rank": one | {"gpu": "B"}}).splitlines()
    assert "an A" in first
    assert second.endswith("`rank`.")


def test_a_probe_without_results_says_so():
    assert probes([row("main", 1, 1)], "window") == "Not measured yet."
