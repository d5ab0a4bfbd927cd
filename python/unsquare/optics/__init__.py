"""The passes of a joint fit: many small windows of an object, or a few whole planes."""
