"""The untrusted part: it proposes certificates and witnesses, and decides nothing."""
