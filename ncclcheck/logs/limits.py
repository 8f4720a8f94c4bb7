"""Every bound on what is read and kept. docs/logs.md states them."""

MIB = 1 << 20

FILES = 20_000
CHUNK_BYTES = MIB // 2
SKIM_BYTES = MIB
"""Logs that are longer, taken together, are skimmed."""
BATCH_BYTES = 3 * MIB
BATCH_LINES = 24_000
SKIMMED_WRITERS = 1500
"""With more, a batch has few lines of each, so skimming passes over less and costs memory."""
REMEMBERED_MESSAGES = 4096
SHAPES_TO_SCAN = 6000
"""From so many shapes of line on, a log is taken for prose, for which Hyperscan is worth preparing."""
LINE_CHARS = 2 * MIB
"""A longer line is searched in overlapping pieces."""
OVERLAP_CHARS = 4000
UNPACKED_RATIO = 500
UNPACKED_FREE_BYTES = 256 * MIB
"""What a file may unpack to before its ratio counts."""
BUNDLE_BYTES = 4096 * MIB
"""What all bundles together may take in the temporary folder."""
BUNDLE_DEPTH = 3
NOTEBOOK_BYTES = 128 * MIB
REPORT_BYTES = 64 * MIB
RAS_BYTES = 32 * MIB
DUMP_BYTES = 32 * MIB
DUMP_OPCODES = 4_000_000
DUMP_CONTAINERS = 400_000
DUMP_GROUPS = 256
DUMP_CALLS = 4
DUMP_FRAMES = 8

QUOTE_CHARS = 4000
SHORT_QUOTE_CHARS = 500
MESSAGE_CHARS = 8000
MESSAGE_LINES = 20
STRAY_LINES = 200
"""How many unrelated lines a traceback outlasts before its exception."""
WRAPPED_LINES = 200
FRAMES = 40
CHAIN = 8

PROCESSES = 20_000
MEMBERS = 50_000
SETTINGS_PER_PROCESS = 64
NAMES_PER_PROCESS = 16
"""Transports, or operations."""
OBSERVATIONS = 1024
OBSERVERS = 200_000
TRAINING_RUNS = 32
SERIES_POINTS = 256
"""A longer series has its like neighbors merged."""

EVENT_BYTES = 28 * MIB
"""For hits, warnings, exceptions and exits together. Only a quarter is open to a process's further events."""
KINDS = 256
"""Types of exception, or places in NCCL's source, that each have an allowance of their own."""
ALWAYS_PER_KIND = 4
PROCESSES_PER_KIND = 8192
EVENTS_PER_PROCESS = 64
EVENTS_IN_ORDER = 128
WORK_COUNTED = 20
"""Signs of work after an event. Ten are the most that a rule asks for."""
FOLLOWED_PER_KIND = 256
AFTER_LINES = 6
