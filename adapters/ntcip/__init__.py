"""NTCIP 1202 signal controllers over SNMP: a manager, and an emulated controller."""
