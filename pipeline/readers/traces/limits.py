"""How much simulator output is accepted. docs/ingest.md states these figures."""

MAX_FILE_BYTES = 32 << 30  # On disk, and again after decompression.
MAX_EXPANSION = 200  # Real traces shrink about 30 times under gzip.
EXPANSION_FREE_BYTES = 64 << 20  # A file may always expand to this much.
MAX_EVENT_BYTES = 16 << 20  # One event, or the text before or after the array of events.
MAX_EVENTS = 50_000_000  # A run.
MAX_DISTINCT = 2_000_000  # Different names, tracks, program counters or operand lists in one core's files.
MAX_LAUNCHES_IN_FILE = 256
MAX_SIDE_FILE_BYTES = 64 << 20  # A summary, a source map or an instruction table, which are read whole.
MAX_SUMMARY_DEPTH = 32
MAX_SUMMARY_FIGURES = 100_000
MAX_CORE = 1023
MAX_TICK = 1 << 50
