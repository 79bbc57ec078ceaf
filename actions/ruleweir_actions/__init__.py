"""The built-in actions. The engine finds them by entry point, as it does any other."""

import os

# Arrow reads this when it is first imported. Its own allocator is no faster here, reserves a
# gigabyte of address space, and keeps a heap for every thread that ever wrote a batch.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
