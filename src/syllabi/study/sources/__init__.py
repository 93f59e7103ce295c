"""What makes a run, and what can be known of it beforehand."""
