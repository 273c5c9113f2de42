"""`-t opendialkg`."""
