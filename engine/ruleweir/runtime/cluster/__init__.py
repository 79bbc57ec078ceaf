"""What processes and nodes share: rules, leases, heartbeats and commands."""
