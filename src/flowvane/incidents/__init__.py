"""From scored flows to a few ranked, explained incidents."""
