"""Every method and command, from 100 rows to a million, on tables that nothing was tuned to."""
