"""Input past these limits is refused with a `LimitError`. They lie well above real use."""

MAX_CANDIDATES = 10_000
MAX_SAMPLES = 256
MAX_RECORD_BYTES = 32 * 1024 * 1024
# Counted by the commas and opening brackets of one JSON record.
MAX_RECORD_VALUES = 2_000_000
# In one logged conversation. It also bounds a message's parts, and the lines of a transcript's turn or a table's row.
MAX_MESSAGES = 100_000
MAX_NESTING = 32
MAX_MANIFEST_BYTES = 4 * 1024 * 1024
