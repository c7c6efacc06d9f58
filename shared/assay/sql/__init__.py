"""SQL as syntax trees: building it, reading what users wrote, and literals that compare exactly."""
