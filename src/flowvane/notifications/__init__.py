"""Tells people of high and critical incidents, through Apprise. `notifier.py` is the way in."""
