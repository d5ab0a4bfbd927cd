"""A lone pattern with no mask, whose object is known only to be compact."""
