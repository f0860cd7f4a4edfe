"""Searches of the product: explicit with partial-order reduction, or symbolic by BMC."""
