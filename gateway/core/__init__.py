"""What every part needs: settings, the database, errors and telemetry."""
