"""Servers on this machine for alerts and mail to be sent to."""

import email
import email.policy
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret-path"


class _Running:
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Webhook(_Running, ThreadingHTTPServer):
    """Keeps what it accepts. While `answering` is clear, it hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Posted)
        self.messages, self.calls, self.status = [], 0, 200
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"

    def __exit__(self, *_):
        self.answering.set()
        super().__exit__()

    @property
    def titles(self):
        return [each["title"] for each in self.messages]


class _Posted(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls += 1
        self.server.answering.wait()
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(_Running, socketserver.TCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.mail, self.recipients, self.refused = [], [], set()
        self.url = f"mailto://127.0.0.1:{self.server_address[1]}?from=grid@example.org&to=ops@example.org"


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"RCPT"):
                address = line.decode().partition("<")[2].partition(">")[0]
                if address in self.server.refused:
                    self.wfile.write(b"550 no such user\r\n")
                    continue
                self.server.recipients.append(address)
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mail.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
