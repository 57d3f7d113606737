"""What is particular to each subset: its cleaning and its sentinel format."""
