"""From a scenario to a plan, and from that to a contract."""
