"""Each op, defined once: its shape rule, its meaning and the rule that bounds it."""
