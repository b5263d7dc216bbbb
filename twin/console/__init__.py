"""The web console, its JSON API, and reports."""
