"""Running a command under limits and budgets."""
