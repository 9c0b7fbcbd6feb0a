"""The Trainer, its logs and its checkpoints."""
