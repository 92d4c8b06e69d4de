"""What people read: exported tables, and the explanation of one pair."""
