"""How things are kept on disk: whole after a power cut, and readable by later releases."""
