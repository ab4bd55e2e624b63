"""From the user's tables to points: column kinds, statistics, and a canonical order of rows."""
