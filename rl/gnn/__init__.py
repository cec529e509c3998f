"""The graph agents: encoding, network, decoding and trainer."""
