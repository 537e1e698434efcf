"""A place's normal states, and which of them is in force."""
