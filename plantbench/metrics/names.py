"""What each metric is usually called, what it means, and what values it can take."""

_METRICS = {
    "accuracy": ("accuracy", "The share of samples that got the right class."),
    "top5_recall": ("top-5 recall", "The share of samples whose class is among the five likeliest."),
    "balanced_accuracy": ("balanced accuracy", "The mean recall of the classes, so a rare one counts as much as any."),
    "macro_f1": ("macro F1", "The mean over the classes of the harmonic mean of precision and recall."),
    "loss": ("loss", "Cross-entropy: how little probability the right class got. Lower is better."),
    "recall": ("recall", "The share of this class's samples that were recognised."),
    "smoothed_accuracy": ("smoothed accuracy", "Accuracy after the RGB-D paper's filter over each pot's frames."),
    "raw_accuracy": ("raw accuracy", "Accuracy of each frame's likeliest stage, before any filter or decoding."),
    "onset_mae_hours": (
        "onset error (h)",
        "The hours for which a pot is on the wrong side of an onset, for each onset.",
    ),
    "onset_bias_hours": ("onset bias (h)", "How late a stage is found, on average. Below 0, it is found early."),
    "t50_bias_hours": ("t50 bias (h)", "How much too late half of the pots that reach a stage are said to do so."),
    "false_emergence_rate": ("false emergences", "The fraction of empty pots in which a seedling is seen."),
    "missed_emergence_rate": ("missed emergences", "The fraction of seedlings that are never seen."),
    "ap": ("AP", "COCO's average precision, over overlaps (IoU) of 0.5 to 0.95, with up to 100 boxes an image."),
    "ap50": ("AP50", "Average precision where a box needs an IoU of 0.5."),
    "ap75": ("AP75", "Average precision where a box needs an IoU of 0.75."),
    "ar1": ("AR@1", "Average recall with the best box of each class in an image."),
    "ar10": ("AR@10", "Average recall with the best 10."),
    "ar100": ("AR@100", "Average recall with the best 100."),
    "ap_dense": ("AP, uncapped", "AP without the limit of 100 boxes, for crowded images."),
    "count_mae": (
        "count error",
        "By how many plants an image's count is off, on average. Misses and false boxes cancel.",
    ),
    "count_bias": ("count bias", "How many plants too many are counted in an image, on average. Below 0, too few."),
    "recall50": ("recall at IoU 0.5", "The share of plants with any box: small under 32² px, huge over 512² px."),
}
_SIGNED = ("count_bias", "onset_bias_hours", "t50_bias_hours", "own")
_ERROR_RATES = ("false_emergence_rate", "missed_emergence_rate")


def usual_name(metric: str) -> str:
    kind, _, detail = metric.partition("/")
    if kind not in _METRICS:
        return metric
    return f"{_METRICS[kind][0]}: {detail}" if detail else _METRICS[kind][0]


def explanations(metrics: list[str]) -> list[tuple[str, str]]:
    """The usual name and the meaning of each kind among `metrics`."""
    return [_METRICS[kind] for kind in dict.fromkeys(name.partition("/")[0] for name in metrics) if kind in _METRICS]


def is_fraction(metric: str) -> bool:
    """Fractions are shown as percentages, and higher is better. For the others, nearer to 0 is better."""
    return metric.split("/")[0] not in ("loss", "count_mae", "onset_mae_hours", *_ERROR_RATES, *_SIGNED)


def within_limits(metric: str, interval: list[float]) -> list[float]:
    """A t interval knows no limits, but a share lies between 0 and 1, and an error is never below 0."""
    if metric.split("/")[0] in _SIGNED:
        return interval
    is_share = is_fraction(metric) or metric in _ERROR_RATES
    return [min(max(end, 0.0), 1.0) if is_share else max(end, 0.0) for end in interval]
