"""The log of runs, plans and transitions."""
