"""The simulated street: detectors and controllers in SUMO, for closed-loop tests of the daemon."""
