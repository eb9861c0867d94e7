"""One SQLite file with incidents, verdicts, allow rules and what each host did."""
