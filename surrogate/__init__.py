"""Fast estimates of what SUMO would measure under a plan."""
