"""The ways to run a request that routes share: computing, writing, taking a file, as a job."""
