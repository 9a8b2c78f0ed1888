"""The attacker over HTTP: `POST /attack`, and what it takes to run it as a service."""
