from pathlib import Path

from plantbench.experiment import demonstration
from tests.tools import command


def test_the_demo_prints_three_tasks_scores_and_writes_one_report(monkeypatch):
    short = {
        task: (data, [*overrides, "trainer.max_steps=1", "cv.only=0"])
        for task, (data, overrides) in demonstration._RUNS.items()
    }
    monkeypatch.setattr(demonstration, "_RUNS", short)
    said, page = command("demo").out, Path("demo/report.html").read_text()
    for task, metric in (("species", "macro F1"), ("detection", "AP50"), ("stages", "onset error")):
        assert f"{task}, partial: 1 of 3 folds, simulated data" in said
        assert metric in said and metric in page
