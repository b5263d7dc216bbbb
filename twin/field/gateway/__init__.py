"""The gateway between the MQTT protocol and NTCIP 1202 controllers."""
