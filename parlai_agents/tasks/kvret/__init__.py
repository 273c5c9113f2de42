"""`-t kvret`."""
