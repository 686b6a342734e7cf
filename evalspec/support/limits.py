"""Sizes past which input is refused. docs/limits.md states them."""

MB = 1_000_000

SPEC_BYTES = 1 * MB
SPEC_DEPTH = 40
SPEC_VALUES = 10_000
SPEC_REFERENCES = 1000
INTERPOLATED_CHARACTERS = 100_000
IDEALS = 100_000
OPTIONS = 1000
SWEEP_JOBS = 10_000
SUITE_MEMBERS = 5_000
ROW_BYTES = 256 * MB
WHOLE_FILE_BYTES = 256 * MB  # for formats that cannot be read a row at a time
ROW_LINES = 1_000_000
ROW_CELLS = 100_000
REPLY_BYTES = 64 * MB
STREAM_BYTES = 256 * MB  # each token comes wrapped in a few hundred bytes
DOWNLOAD_BYTES = 10_000 * MB
CHECKS = 100
CRITERIA = 500
TURNS = 200
MATH_SECONDS = 5

# The Batch API's limits on one file, and ours on the requests that wait for batches.
BATCH_REQUESTS = 50_000
BATCH_BYTES = 200 * MB
BATCHED_AT_ONCE = 200_000

# For each program in the sandbox.
PROGRAM_MEMORY_MB = 2000
PROGRAM_PROCESSES = 64
PROGRAM_THREADS = 2048
PROGRAM_FILE_BYTES = 100 * MB
PROGRAM_OUTPUT_BYTES = 10_000
