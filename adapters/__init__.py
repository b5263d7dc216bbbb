"""The outside world: SUMO, MQTT, SQL, files and worker processes."""
