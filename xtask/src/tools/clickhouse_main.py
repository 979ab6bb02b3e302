"""Runs the ClickHouse server or client that a chdb wheel's shared library contains."""

import ctypes
import os
import sys

library, program, *options = sys.argv[1:]
words = [os.fsencode(word) for word in (f"clickhouse-{program}", *options)]
entry_point = ctypes.CDLL(library)[f"_Z25mainEntryClickHouse{program.title()}iPPc"]
status = entry_point(len(words), (ctypes.c_char_p * (len(words) + 1))(*words))
# Skips the interpreter's shutdown, which the server's threads do not expect.
os._exit(status)
