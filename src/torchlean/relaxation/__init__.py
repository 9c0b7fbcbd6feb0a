"""Lowering, the bound pass, and one rule with its envelope for each kind of op. Trusted."""
