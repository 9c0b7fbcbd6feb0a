"""Binary floating-point formats."""
