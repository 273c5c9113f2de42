"""`-t kdconv`."""
