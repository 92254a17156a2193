"""Train a Zipformer. `options` and `run_folder` load without torch; `trainer.train` is the way in."""
