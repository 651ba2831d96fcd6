"""Services for every layer: errors, compilation, the disk cache, threads and progress."""

import time

#: When scintloc was imported. A source file that is modified later may differ from the loaded code.
IMPORT_TIME_NS = time.time_ns()
