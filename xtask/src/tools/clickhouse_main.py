"""Runs the ClickHouse server that a chdb wheel's shared library contains."""

import ctypes
import os
import sys

library, *options = sys.argv[1:]
words = [os.fsencode(word) for word in ("clickhouse-server", *options)]
entry_point = ctypes.CDLL(library)["_Z25mainEntryClickHouseServeriPPc"]
status = entry_point(len(words), (ctypes.c_char_p * (len(words) + 1))(*words))
# Skips the interpreter's shutdown, which the server's threads do not expect.
os._exit(status)
