"""The routes of each view. `twin.console.discovery` describes what a module here may define."""
