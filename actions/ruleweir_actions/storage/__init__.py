"""File systems, and the commit that makes a file appear whole and once."""
