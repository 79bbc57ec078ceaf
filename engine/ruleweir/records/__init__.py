"""From the bytes of messages to records, and from records to Arrow.

`messages` gives Python values, and `decoder` gives Arrow tables, as `settings` describe them.
Checking a rule must stay quick, so `settings`, `messages` and `encodings` never import Arrow.
"""
