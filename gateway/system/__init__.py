"""What the machine gives us: its files, its cores and its proxies."""
