"""What an auditor does with the log: read, replay, verify, export and erase."""
