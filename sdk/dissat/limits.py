"""Input past these limits is refused with a `LimitError`. They lie well above real use."""

MAX_CANDIDATES = 10_000
MAX_SAMPLES = 256
MAX_RECORD_BYTES = 32 * 1024 * 1024
MAX_NESTING = 32
MAX_MANIFEST_BYTES = 4 * 1024 * 1024
