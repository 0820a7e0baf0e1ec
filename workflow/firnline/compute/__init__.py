"""Where work runs: batch systems, the hosts and Ray of a job, and the frame around every job."""
