"""Reading what agent programs report, free of processes and pipes."""
