"""Accuracy and speed, beside peers. Nothing here runs in `make test`."""

import gateway  # noqa: F401  (it turns off the libraries' usage reports)
