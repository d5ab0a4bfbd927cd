"""Whether an estimate can be believed, how far out it may be, and how to say so."""
