"""Answers HTTP on loopback from chdb-core's engine, and records each query."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import parse_qs, urlsplit

import chdb

port, data, config, record, replicas = sys.argv[1:]
engine = chdb.connect(f"file:{data}?config-file={config}")
one_at_a_time = Lock()


def answer(sql: str, output_format: str) -> tuple[int, bytes]:
    as_run = sql.replace("FROM system.replicas", f"FROM {replicas}")
    with one_at_a_time, open(record, "a", encoding="utf-8") as queries:
        try:
            rows, error = engine.query(as_run, output_format).bytes(), None
        except RuntimeError as exception:
            rows, error = b"", str(exception)
        print(json.dumps({"sql": sql, "error": error}), file=queries)
    return (200, rows) if error is None else (500, f"{error}\n".encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        parameters = parse_qs(urlsplit(self.path).query)
        status, body = answer(sql, parameters.get("default_format", ["TSV"])[0])
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The record says more, and the log is left to the engine."""


class Server(ThreadingHTTPServer):
    # Every collector connects at once.
    request_queue_size = 128


Server(("127.0.0.1", int(port)), Handler).serve_forever()
