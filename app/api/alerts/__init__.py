"""What needs attention, and the webhooks that say so."""
