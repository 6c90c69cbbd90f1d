"""Reading the settings of a run that an earlier release stored. Its files stay as they are."""

from typing import Any

_IGNORED_UNLESS_POSITIVE = [
    "max_epochs", "max_steps", "check_val_every_n_epoch", "val_check_interval", "limit_train_batches",
    "limit_val_batches",
]  # fmt: skip


def upgrade_config(config: dict[str, Any], format_version: int) -> None:
    """Like `upgrade_settings`, for config.yaml, which has every key."""
    upgrade_settings(config, format_version)
    if format_version == 1:
        config["data"]["skip_dark"] = config["decoder"] == "path"  # The decoder used to decide this.


def upgrade_settings(settings: dict[str, Any], format_version: int) -> None:
    """Change run.json's settings in place into those that describe the same run today."""
    if format_version > 1:
        return
    # These were accepted and ignored.
    if settings["cv"]["scheme"] == "kfold":
        settings["cv"]["repeats"] = 1
    trainer = settings["trainer"]
    for key in _IGNORED_UNLESS_POSITIVE:
        if key in trainer and not (trainer[key] or 0) > 0:
            trainer[key] = None
