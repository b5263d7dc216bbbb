"""Controllers' high-resolution event logs, in the Indiana enumerations that ATSPM tools use."""
