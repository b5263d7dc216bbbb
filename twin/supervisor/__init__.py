"""Every decision of the daemon, as a function from events to effects. It uses no clock, thread or adapter."""
