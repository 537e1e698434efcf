"""Makes alerts, and decides which wake a person: notify.py is the policy, and most other files are its memory."""
