"""These tests need the tools that `make check-kernels` installs, and `make test` leaves them out."""

import os

collect_ignore_glob = [] if "KERNEL_TOOLS" in os.environ else ["*"]
