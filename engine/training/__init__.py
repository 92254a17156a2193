"""Train a Zipformer. `options` and `run_folder` load without torch; `job.train` is the way in."""
