"""What running an imported workflow adds to running any other plan: its inputs, its world and its outputs."""
