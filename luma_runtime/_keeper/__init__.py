"""The process that owns a run's tree. It is apart from the host, and imports little."""
