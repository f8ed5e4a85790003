"""A stand-in for marktd on loopback, and the events that the real one sends."""

import hmac
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import requests

from tests.support.receiver import StandIn

API_KEY = "key-of-the-stand-in"
SECRET = "whsec_aW5ib3VuZC1zZWNyZXQtb2YtdGhlLXRlc3Rz"
COMPLETED, INITIATED = "de.mako.process.completed", "de.mako.process.initiated"


class Marktd(StandIn):
    """It answers the next calls with the statuses in `failures`, and lists `locations`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.settings = {"url": f"http://127.0.0.1:{self.server_port}/", "api_key": API_KEY}
        self.failures, self.locations, self.queries, self.subscriptions = [], [], [], {}
        self.overstatement = 0
        self.subscribed = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self._admitted():
            self.server.subscriptions[self.path] = body
            self.server.subscribed.set()
            self._answer(200, body)

    def do_GET(self):
        if self._admitted():
            address, locations = urlsplit(self.path), self.server.locations
            query = dict(parse_qsl(address.query))
            self.server.queries.append((address.path, query))
            size, page = int(query["size"]), int(query["page"])
            total = len(locations) + self.server.overstatement
            self._answer(200, {"items": locations[(page - 1) * size : page * size], "total": total})

    def _admitted(self):
        status = self.server.failures.pop(0) if self.server.failures else 200
        if self.headers["authorization"] != f"Bearer {API_KEY}":
            status = 401
        if status != 200:
            self._answer(status, {})
        return status == 200

    def _answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def event(pid, data, kind=COMPLETED, **envelope):
    return {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "source": "urn:tests:marktd",
        "type": kind,
        "subject": str(uuid.uuid4()),
        "time": "2025-07-08T04:00:00Z",
        "makopid": pid,
        "data": data,
    } | envelope


def signature(body, secret=SECRET):
    return {"x-mako-signature": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"}


def post_event(server, event, sign=signature):
    body = event if isinstance(event, bytes) else json.dumps(event).encode()
    headers = {"content-type": "application/cloudevents+json"} | sign(body)
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"{server.http}/webhook", body, headers=headers, timeout=60)
