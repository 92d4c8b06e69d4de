"""From shards to examples on disk that a trainer reads in any order."""
