"""No test, nor a process that one starts, may contact the publishers of the known corpora."""

import os

os.environ["DANCIN_DATA_OFFLINE"] = "1"
os.environ.pop("DANCIN_DATA_MIRROR", None)
