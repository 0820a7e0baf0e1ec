"""A winner with all that tells how it was made, as an RO-Crate that outlives its campaign."""
