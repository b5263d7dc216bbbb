"""MQTT transport for readings, commands and controller reports."""
