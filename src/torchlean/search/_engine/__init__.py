"""The search's inner loops as machine code. Nothing here is trusted."""
