"""What every layer needs: the one detector of secrets."""
