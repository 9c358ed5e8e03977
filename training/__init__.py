"""How the project's own weights were made."""

import gateway  # noqa: F401  (it turns off the libraries' usage reports)
