"""Takes new versions from a user's repository into the embedded Triton, once they pass a trial."""
