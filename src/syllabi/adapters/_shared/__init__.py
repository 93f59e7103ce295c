"""What every adapter needs: the ledger, the ranks, and checks of the host."""
