"""From the spool to runs: windows, and the batches that they seal."""
