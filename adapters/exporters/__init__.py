"""Output formats: tables, timing sheets and the network map."""
