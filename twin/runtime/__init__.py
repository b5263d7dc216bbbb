"""The daemon's I/O: it turns readings, reports and failures into events, and executes the supervisor's effects."""
