"""What an event is: its name, and whether it is ignored."""
