"""What one server allows and keeps, however many visitors it has."""

from engine.audio import MAX_DURATION_S

UPLOAD_BYTES = 2 * 2**30
SETTINGS_BYTES = 2**14
REFERENCE_CHARACTERS = 1_000_000
KEEP_S = 2 * 3600  # of uploads, and of anything cached since its last use

RUNNING_REQUESTS = 8
QUEUED_REQUESTS = 200
VISITORS = 2000

MODELS = 3
AUDIO_S = MAX_DURATION_S  # of decoded samples, and again of encoder output
TRACE_BYTES = 2**30
