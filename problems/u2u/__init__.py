"""Power and channel assignment for UAV-to-UAV links in a formation."""
