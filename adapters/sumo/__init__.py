"""Reading, writing and running SUMO scenarios."""
