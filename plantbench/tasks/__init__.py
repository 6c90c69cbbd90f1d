"""One LightningModule per task, on a shared training loop."""
