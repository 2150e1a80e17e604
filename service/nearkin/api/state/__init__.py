"""What an app keeps between requests: its threads, keys and jobs."""
