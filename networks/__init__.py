"""The domain: roads, signals, plans and their safety, demand and the objective. No I/O."""
