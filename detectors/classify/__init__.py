"""What one call is, whatever came before it: its kind of tool, and what its reply says."""
