"""What an operator does: measure strategies, calibrate the gate, and roll out policies."""
