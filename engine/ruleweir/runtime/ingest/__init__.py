"""From the broker to the spool: consuming, filtering, back-pressure, replay and absence."""
