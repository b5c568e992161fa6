"""Rebuilds configs/parameters/fitted_*.toml: python -m pipeline.calibration.shipped DATA_FOLDER [OUT_FOLDER]"""

import logging
import sys
from pathlib import Path

from pipeline.calibration.shipped.files import rebuild
from pipeline.resources import config_path

logging.disable(logging.WARNING)  # The readers name each column that they do not use.
rebuild(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else config_path("parameters"))
