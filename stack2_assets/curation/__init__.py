"""Steps that the subsets share."""
