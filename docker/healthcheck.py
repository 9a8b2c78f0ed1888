"""Succeed if the service on the given port answers /health. The slim image has no curl."""

import sys
from http.client import HTTPConnection

if __name__ == "__main__":
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=4)
    try:
        connection.request("GET", "/health")
        sys.exit(connection.getresponse().status != 200)
    except OSError as error:
        sys.exit(f"No answer: {error}")
