"""How far a passage stands above what its collection gives by chance. It counts from `LEAST_EVIDENCE`."""
