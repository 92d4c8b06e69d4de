"""The page that `report` and `explain` write."""
