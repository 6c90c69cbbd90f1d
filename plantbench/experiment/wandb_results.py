"""What a finished fold shows in wandb: its scores and charts and, on request, images and its model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import wandb

from plantbench.formats.images import color_of_row
from plantbench.metrics.measures import RECALLS, aligned, class_codes
from plantbench.runs.folder import Fold, Run
from plantbench.scoring import has_labels, score_part
from plantbench.specs import SPECS
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth

_SAMPLE_ROWS = 50
_LONGEST_SIDE = 1024


def fold_results(run: Run, fold: Fold, root: Path, images: int) -> dict[str, Any]:
    """`images` is how many test images are sent. With 0, no pixels leave the machine."""
    results: dict[str, Any] = {f"val/{name}": value for name, value in fold.status["validation"].items()}
    if not fold.predictions.exists():
        return results
    spec, predictions = SPECS[run.task], pd.read_parquet(fold.predictions)
    truth = run.truth.only(predictions["id"])
    if has_labels(truth, predictions["id"]):
        scores = score_part(truth, predictions) | fold.status.get("own_test_scores", {})
        results |= {f"test/{name}": value for name, value in scores.items()}
        results["precision_recall"] = _precision_recall(spec.precision_curves(truth, predictions))
        if not spec.predicts_boxes:
            results["confusion_matrix"] = _confusion_matrix(truth, predictions)
    rows = predictions.iloc[:: 1 + len(predictions) // _SAMPLE_ROWS].drop(columns="time", errors="ignore")
    if not spec.predicts_boxes:
        rows = rows.merge(truth.table[["id", "label"]], on="id")
    results["sample_predictions"] = wandb.Table(dataframe=rows.astype(object).where(rows.notna(), None))
    if images:
        draw = _image_with_boxes if spec.predicts_boxes else _image_with_caption
        evenly_spread = np.unique(np.linspace(0, len(truth.samples) - 1, images).astype(int))
        results["test_images"] = [draw(root, truth, predictions, truth.samples.iloc[row]) for row in evenly_spread]
    return results


def model_artifact(run: Run, fold: Fold) -> wandb.Artifact:
    about = {"task": run.task, "classes": run.record["classes"], "simulated": run.record["simulated"]}
    artifact = wandb.Artifact(f"model-{run.record['identity']}-fold-{fold.number}", type="model", metadata=about)
    artifact.add_file(str(fold.model))
    return artifact


def _confusion_matrix(truth: Truth, predictions: pd.DataFrame) -> Any:
    true = class_codes(truth.table["label"], truth.classes).tolist()
    predicted = class_codes(aligned(truth, predictions)["predicted"], truth.classes).tolist()
    return wandb.plot.confusion_matrix(y_true=true, preds=predicted, class_names=truth.classes, title="Test confusions")


def _precision_recall(curves: dict[str, np.ndarray]) -> Any:
    """wandb's `pr_curve` takes only a classifier's probabilities, so this fills the same chart with the scorer's."""
    rows = [[name, *point] for name, curve in curves.items() for point in np.c_[RECALLS, curve].round(4).tolist()]
    return wandb.plot_table(
        "wandb/area-under-curve/v0",
        wandb.Table(columns=["class", "recall", "precision"], data=rows),
        fields={"x": "recall", "y": "precision", "class": "class"},
        string_fields={"title": "Test precision and recall", "x-axis-title": "Recall", "y-axis-title": "Precision"},
    )


def _image_with_caption(root: Path, truth: Truth, predictions: pd.DataFrame, sample: pd.Series) -> wandb.Image:
    pixels = color_of_row(root, sample)
    if "xmin" in sample:
        pixels = SPECS[truth.task].sample_pixels(pixels, sample[BOX].to_numpy(float))
    predicted = predictions["predicted"][predictions["id"] == sample["id"]].iloc[0]
    label = sample["label"] if pd.notna(sample["label"]) else "hidden"
    return wandb.Image(pixels, caption=f"{sample['id']}: {label}, predicted {predicted}")


def _image_with_boxes(root: Path, truth: Truth, predictions: pd.DataFrame, sample: pd.Series) -> wandb.Image:
    size = np.array([sample["width"], sample["height"]] * 2)

    def overlay(table: pd.DataFrame) -> dict[str, Any]:
        boxes = []
        for _, box in table[table["id"] == sample["id"]].dropna(subset="label").iterrows():
            fractions = (box[BOX].to_numpy(float) / size).tolist()
            boxes.append({"position": dict(zip(["minX", "minY", "maxX", "maxY"], fractions, strict=True))})
            boxes[-1]["class_id"] = truth.classes.index(box["label"])  # type: ignore[assignment]
            if "score" in box:
                boxes[-1]["scores"] = {"score": float(box["score"])}
        return {"box_data": boxes, "class_labels": dict(enumerate(truth.classes))}

    pixels = color_of_row(root, sample, min(1, _LONGEST_SIDE / size.max()))
    overlays = {"labels": overlay(truth.table), "counted": overlay(predictions[predictions["counted"]])}
    return wandb.Image(pixels, caption=sample["id"], boxes=overlays)
