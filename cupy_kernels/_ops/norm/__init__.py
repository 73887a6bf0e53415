"""Layer, RMS, group and instance norm."""
